// Usage: modes PERIOD-MS:CYCLES[:STALLED-CYCLE]...
//
// Runs one loop after another on the same timer, each from a function of its own. The same
// arguments twice are the same function. A stall takes 150 ms.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "burn.h"

static struct timespec due;

__attribute__((noinline)) static void stall(void)
{
    BURN(0.15, 10000);
    clock_gettime(CLOCK_MONOTONIC, &due);
}

__attribute__((noinline)) static void loop(const char *mode)
{
    int period_ms = 0, cycles = 0, stalled = -1;
    sscanf(mode, "%d:%d:%d", &period_ms, &cycles, &stalled);
    for (int i = 0; i < cycles; i++) {
        due.tv_nsec += period_ms * 1000000;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (i == stalled)
            stall();
    }
}

// Each depth gives the loop another stack.
__attribute__((noinline)) static void descend(const char *mode, int depth)
{
    if (depth)
        descend(mode, depth - 1);
    else
        loop(mode);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int i = 1; i < argc; i++) {
        int first = 1;
        while (strcmp(argv[first], argv[i]) != 0)
            first++;
        descend(argv[i], first);
    }
    return 0;
}
