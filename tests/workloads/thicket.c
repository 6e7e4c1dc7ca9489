// thicket SECONDS: a recursion 500 frames deep that takes one of four functions at random at each
// level, so that hardly any two samples share more than a few callers.
#include <stdlib.h>
#include <time.h>

static inline unsigned step(unsigned depth, unsigned seed);

#define WAY(name, factor)                                                                          \
    __attribute__((noinline)) static unsigned name(unsigned depth, unsigned seed)                  \
    {                                                                                              \
        volatile unsigned sum = step(depth - 1, seed * 1664525 + 1013904223);                      \
        return sum * (factor);                                                                     \
    }
WAY(north, 3)
WAY(east, 5)
WAY(south, 7)
WAY(west, 9)

__attribute__((noinline)) static unsigned work(unsigned seed)
{
    volatile unsigned sum = seed;
    for (int i = 0; i < 100000; i++)
        sum = sum * 3 + 1;
    return sum;
}

__attribute__((always_inline)) static inline unsigned step(unsigned depth, unsigned seed)
{
    static unsigned (*const ways[])(unsigned, unsigned) = {north, east, south, west};
    return depth ? ways[seed >> 30](depth, seed) : work(seed);
}

int main(int argc, char **argv)
{
    double seconds = strtod(argv[argc - 1], NULL);
    for (unsigned seed = 0; (double)clock() / CLOCKS_PER_SEC < seconds; seed++)
        step(500, seed * 2654435761u);
    return 0;
}
