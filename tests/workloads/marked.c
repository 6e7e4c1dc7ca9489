// marked SECONDS [ARGUMENT...]: computes, allocates and blocks with a marked value in its
// registers, stacks and heap. The value is put together at run time, so the program's file does not
// hold it.
//
// With the argument `noise`, it fills its stack with random words instead, and prints where.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

#if defined(__x86_64__)
#define HOLD "mov %1,%%rbp; mov %1,%%rbx; mov %1,%%r12; 1: dec %0; jnz 1b"
#define HELD "rbp", "rbx", "r12"
#elif defined(__i386__)
#define HOLD "mov %1,%%ebp; mov %1,%%esi; 1: dec %0; jnz 1b"
#define HELD "ebp", "esi"
#elif defined(__aarch64__)
#define HOLD "mov x29,%1; mov x30,%1; mov x19,%1; 1: subs %0,%0,1; b.ne 1b"
#define HELD "x29", "x30", "x19"
#else
#define HOLD "mov r7,%1; mov r11,%1; mov lr,%1; 1: subs %0,%0,#1; bne 1b"
#define HELD "r7", "r11", "lr"
#endif

enum {
    WORDS = 256,
    NOISE_WORDS = 12000,
};

static volatile uint32_t inverted[] = {~0xd3c2e75eu, ~0xa5e7c0deu};
static double seconds;

__attribute__((noinline)) static void hold(unsigned long mark)
{
    unsigned long turns = 300000;
    __asm__ volatile(HOLD : "+r"(turns) : "r"(mark) : HELD, "cc");
}

static void *work(void *unused)
{
    unsigned long mark = (uint64_t)~inverted[1] << 32 | ~inverted[0], words[WORDS];
    for (int i = 0; i < WORDS; i++)
        words[i] = mark;
    for (double end_s = thread_time_s() + seconds; thread_time_s() < end_s;) {
        USE(words);
        void *block = memcpy(malloc(sizeof words), words, sizeof words);
        USE(block);
        hold(mark);
        // With no descriptors, the first argument may be anything.
        syscall(SYS_ppoll, mark, 0, (long[2]){0, 300000}, 0, 0);
        free(block);
    }
    syscall(SYS_ppoll, mark, 0, (long[2]){0, 120000000}, 0, 0);
    return unused;
}

static void make_noise(void)
{
    uint32_t words[NOISE_WORDS], state = 1;
    printf("%p %p\n", (void *)words, (void *)(words + NOISE_WORDS));
    for (double end_s = thread_time_s() + seconds; thread_time_s() < end_s;)
        for (int i = 0; i < 20 * NOISE_WORDS; i++) {
            state ^= state << 13;
            state ^= state >> 17;
            ((volatile uint32_t *)words)[i % NOISE_WORDS] = state ^= state << 5;
        }
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    pthread_t thread;
    if (argc > 2 && strcmp(argv[2], "noise") == 0) {
        make_noise();
    } else if (pthread_create(&thread, NULL, work, NULL) == 0) {
        work(NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
