// inlined SECONDS: spends that long in `part`, which is inlined into `holder`, and 0.2 s in
// `plain`.
#include <stdlib.h>

#include "burn.h"

static inline __attribute__((always_inline)) void part(double seconds)
{
    BURN(seconds, 400001);
}

__attribute__((noinline)) void holder(double seconds)
{
    part(seconds);
}

// Not by BURN, whose look at the clock would be inlined into it.
__attribute__((noinline)) void plain(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
        for (volatile unsigned step = 0; step < 400002; step++)
            continue;
}

int main(int argc, char **argv)
{
    holder(argc > 1 ? strtod(argv[1], NULL) : 0);
    plain();
    return 0;
}
