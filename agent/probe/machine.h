// The thread's identity and atomic operations, without a library.
#pragma once

#include "agent/arch/arch.h"

#ifdef __arm__
// One probe serves ARMv5 to v8. The older ones need the kernel's helpers, which a kernel for the
// newer ones may leave out.
extern bool machine_is_armv7;

static inline uintptr_t machine_thread(void)
{
    if (!machine_is_armv7)
        return ((uintptr_t(*)(void))0xffff0fe0)();
    uintptr_t pointer;
    __asm__("mrc p15, 0, %0, c13, c0, 3" : "=r"(pointer));
    return pointer;
}

static inline void machine_fence(void)
{
    if (machine_is_armv7)
        __asm__ volatile(".inst 0xf57ff05b" ::: "memory"); // dmb ish
    else
        ((void (*)(void))0xffff0fa0)();
}

static inline bool machine_swap_word(volatile void *place, uint32_t old, uint32_t new)
{
    if (!machine_is_armv7)
        return !((int (*)(uint32_t, uint32_t, volatile void *))0xffff0fc0)(old, new, place);
    register uint32_t r0 __asm__("r0") = old, r1 __asm__("r1") = new, r3 __asm__("r3");
    register volatile void *r2 __asm__("r2") = place;
    machine_fence();
    __asm__ volatile("1: .inst 0xe1923f9f\n" // ldrex r3, [r2]
                     "subs r3, r3, r0\n"
                     "bne 2f\n"
                     ".inst 0xe1823f91\n" // strex r3, r1, [r2]
                     "cmp r3, #0\n"
                     "bne 1b\n"
                     "2:"
                     : "=&r"(r3)
                     : "r"(r0), "r"(r1), "r"(r2)
                     : "cc", "memory");
    bool swapped = !r3;
    machine_fence();
    return swapped;
}

#define MACHINE_SWAP(place, old, new) machine_swap_word(place, (uint32_t)(old), (uint32_t)(new))
#else
// Unlike thread-local storage, this changes nothing in the process and works after dlopen.
static inline uintptr_t machine_thread(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

static inline void machine_fence(void)
{
    __sync_synchronize();
}

// Compares and swaps, with a fence.
#define MACHINE_SWAP(place, old, new) __sync_bool_compare_and_swap(place, old, new)
#endif

// Returns the sum.
#define MACHINE_ADD(place, amount)                                                                 \
    ({                                                                                             \
        __typeof__(*(place) + 0) old_;                                                             \
        do                                                                                         \
            old_ = *(place);                                                                       \
        while (!MACHINE_SWAP(place, old_, old_ + (amount)));                                       \
        old_ + (amount);                                                                           \
    })
