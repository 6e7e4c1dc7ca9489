// fixed_depth DEPTH ROUNDS: does a fixed amount of work at the end of that many calls, of which the
// last ten differ from round to round. It prints how long that took.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef unsigned step(unsigned path, long depth);
static step left, right;

#define STEP(name, factor)                                                                         \
    __attribute__((noinline)) static unsigned name(unsigned path, long depth)                      \
    {                                                                                              \
        volatile unsigned locals[40];                                                              \
        locals[0] = path;                                                                          \
        for (int i = 0; i < 10000 && !depth; i++)                                                  \
            locals[0] = locals[0] * (factor) + 1;                                                  \
        step *next = depth < 10 && path >> depth & 1 ? left : right;                               \
        return (depth ? next(path, depth - 1) : 0) * (factor) + locals[0];                         \
    }

STEP(left, 3)
STEP(right, 5)

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    double start_s = now_s();
    unsigned path = 1;
    for (long left_rounds = strtol(argv[2], NULL, 10); left_rounds > 0; left_rounds--)
        left((path = path * 1664525 + 1013904223) >> 16, strtol(argv[1], NULL, 10));
    printf("took %f\n", now_s() - start_s);
    return 0;
}
