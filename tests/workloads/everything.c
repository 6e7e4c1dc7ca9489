// everything: computes for 0.5 s, sleeps 10 times for 30 ms, allocates 8 blocks of 2 MiB, and
// changes the priority of process 123456789 to -7, which fails, 1000 times.
// everything flood COUNT: makes only that call, so many times.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "burn.h"

void *volatile kept;

__attribute__((noinline)) void compute(void)
{
    BURN(0.5, 1000001);
}

__attribute__((noinline)) void doze(void)
{
    for (int i = 0; i < 10; i++)
        usleep(30000);
}

__attribute__((noinline)) void hoard(void)
{
    for (int i = 0; i < 8; i++)
        kept = memset(malloc(2 << 20), 1, 2 << 20);
}

__attribute__((noinline)) void knock(long count)
{
    while (count-- > 0)
        setpriority(PRIO_PROCESS, 123456789, -7);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        knock(strtol(argv[2], NULL, 10));
        return 0;
    }
    compute();
    doze();
    hoard();
    knock(1000);
    return 0;
}
