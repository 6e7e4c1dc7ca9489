// forked SECONDS: spends that long in `spin`, in a child that never uses its outer frames.
//
// forked SECONDS turns: the child instead calls it through `first` and `second` in turn, across an
// array that only the parent has touched. Their leaves are `under_first` and `under_second`.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define FRAME __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static double seconds;

FRAME void spin(void)
{
    BURN(seconds, 400001);
}

FRAME void descend(int depth)
{
    char frame[1000];
    USE(frame);
    if (depth) {
        descend(depth - 1);
    } else if (fork() == 0) {
        spin();
        _exit(0);
    }
    USE(frame);
}

FRAME void under_first(void)
{
    BURN(0.02, 400002);
}

FRAME void under_second(void)
{
    BURN(0.02, 400003);
}

FRAME void holder(void (*leaf)(void))
{
    char array[20000];
    if (leaf)
        leaf();
    else
        memset(array, 1, sizeof array);
    USE(array);
}

FRAME void first(void)
{
    holder(under_first);
    USE(1);
}

FRAME void second(void)
{
    holder(under_second);
    USE(2);
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    if (argc > 2)
        holder(NULL);
    else
        descend(12);
    if (argc > 2 && fork() == 0)
        while (thread_time_s() < seconds) {
            first();
            second();
        }
    wait(NULL);
    return 0;
}
