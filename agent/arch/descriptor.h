// What the agent and the probe must know of the architecture that they are compiled for. Each has a
// header beside this one, which defines `arch` and the macros below. Its functions call nothing.
//
// ARCH_HERE is assembly that puts the PC in %0 and SP in %1. ARCH_FRAME_REGISTERS are those that a
// caller may find its frame by.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/arch/frames.h"
#include "proto/packed.h"

#define BIT(n) (UINT64_C(1) << (n))
#define ARCH_LAYOUTS(array) .layouts = (array), .layout_count = sizeof(array) / sizeof *(array)

enum {
    LAYOUT_MAX_SLOTS = 48,
    LAYOUT_ARGUMENTS = 5,
    NO_SLOT = 0xff,
    NO_CALL = UINT16_MAX,
    BEFORE_BYTES = 8,
};

// Numbers are perf's (asm/perf_regs.h).
struct arch_registers {
    uint64_t sampled;
    uint64_t optional; // sampled too where the kernel accepts them
    uint64_t kept;     // never scrubbed, since they cannot hold data
    uint64_t kept_32;  // the same for a 32-bit task on a 64-bit kernel, where that differs
    unsigned sp;
    unsigned argument, argument_32; // a system call's first
    uint8_t
        call_number; // if it stays there throughout a system call, and no kernel stack tells; or 0
    bool loses_argument; // newer kernels overwrite it on entry
};

// The system calls that the ptrace sampler must know.
enum call {
    CALL_READ,
    CALL_PREAD,
    CALL_READV,
    CALL_PREADV,
    CALL_PREADV2,
    CALL_GETRANDOM,
    CALL_WRITE,
    CALL_WRITEV,
    CALL_PWRITEV2,
    CALL_SENDFILE,
    CALL_SENDFILE64,
    CALL_COPY_FILE_RANGE,
    CALL_SEND,
    CALL_RECV,
    CALL_SENDTO,
    CALL_RECVFROM,
    CALL_SENDMSG,
    CALL_RECVMSG,
    CALL_SOCKETCALL,
    CALL_CLOSE,
    CALL_EXECVE,
    CALL_COUNT,
};

// The instruction for a system call, as the four bytes that end with it.
struct call_instruction {
    uint8_t size;
    uint32_t mask, code;
};

// One kind of task that the agent can meet. Slots are indexes of words in NT_PRSTATUS.
struct ptrace_layout {
    uint8_t word_size, slot_count;
    uint8_t pc, sp;
    // The slots that perf numbers 0, 1, ..., or NULL if they are the first `perf_count` in order.
    const uint8_t *perf_slots;
    uint8_t perf_count;

    // A system call: where its number and its first arguments go, and its result comes.
    uint8_t number, arguments[LAYOUT_ARGUMENTS], result;
    // Where the register that the result overwrote is kept. If nowhere, /proc knows it.
    uint8_t overwritten;
    // By enum call, or NO_CALL. They are spelt out, since a 64-bit agent's headers lack some.
    uint16_t calls[CALL_COUNT];
    struct call_instruction call;
};

// How the kernel treats a system call that a stop interrupts. What does not apply is 0.
struct arch_ptrace {
    const struct ptrace_layout *layouts;
    unsigned layout_count;
    bool marks_calls;   // `overwritten` is negative outside a call, and after a signal's handler
    bool rewinds_early; // the PC is set back to the call before the stop
    bool restarts_late; // and which call it is to be is chosen only afterwards
    bool has_socketcall;
    unsigned number_regset, number_request; // either changes the call that is being entered
    uint8_t number_mask;                    // of the instruction, where it may hold the number
    uint8_t status_slot, thumb_bit;         // of a 32-bit task
    struct call_instruction thumb_call;
    // A positive errno is flagged in this slot. PTRACE_PEEKUSER finds what it held before the call
    // at `saved_error`, and after an error the call's number at 0.
    uint8_t error_slot, saved_error;
    // With those: the call's number by the instruction before the call, or 0.
    unsigned long (*find_number)(const uint64_t *slots, uint32_t instruction);
};

enum code_kind {
    CODE_OTHER,
    CODE_AFTER_CALL,
    CODE_SIGRETURN, // the frame above has the PC at which a signal struck, which may be anywhere
};

// The address is BEFORE_BYTES into it.
union code {
    uint8_t bytes[16];
    uint16_t halves[8];
    uint32_t words[4];
};

struct arch {
    const char *name, *name_32; // the second is what 32-bit programs are built for, or ""
    struct arch_registers registers;
    struct arch_frames frames;
    struct arch_ptrace ptrace;
    // What a 32-bit task's code is at an address. NULL where such tasks are not sampled.
    enum code_kind (*classify)(const union code *code, uint32_t addr);
    unsigned mode_bit; // of such an address: it says how the code there is encoded
    // Clears the bits of a code address that hold a pointer-authentication code. May be NULL.
    uint64_t (*code_addr_mask)(void);
    unsigned first_call; // the number that system calls count from
    unsigned signal_count;
    bool maps_by_array; // mmap takes the address of its arguments
    enum packed_calls packed_calls;
    // Go keeps frame pointers, and the kernel follows them from one stack to another.
    bool has_go_frames, chains_stacks;
};
