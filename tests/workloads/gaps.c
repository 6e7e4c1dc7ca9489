// gaps SECONDS [leaf|thread|rarely]: spends that long in `spin`, below a large array that it does
// not touch. `first` and `second` each lead to half of the time. With `leaf` the array is spin's
// own, so that SP points into it. With `rarely`, a thread is there for only a tenth of its time.
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"

#define FRAME __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static double seconds;

static int in_leaf;

FRAME void spin_in_leaf(void)
{
    char untouched[12000];
    for (int i = 0; i < 400001; i++)
        USE(untouched);
}

FRAME void spin(void)
{
    BURN(seconds / 2, 400001);
}

FRAME void holder(void)
{
    char untouched[48000];
    for (double end_s = thread_time_s() + seconds / 2; in_leaf && thread_time_s() < end_s;)
        spin_in_leaf();
    if (!in_leaf)
        spin();
    USE(untouched);
}

FRAME void first(void)
{
    holder();
    USE(1);
}

FRAME void second(void)
{
    holder();
    USE(2);
}

FRAME void *in_thread(void *unused)
{
    first();
    second();
    USE(3);
    return unused;
}

FRAME void visit(void)
{
    for (int i = 0; i < 20000; i++)
        USE(i);
}

FRAME void visit_below(void)
{
    char untouched[48000];
    visit();
    USE(untouched);
}

FRAME void *rarely(void *unused)
{
    for (double end_s = thread_time_s() + seconds; thread_time_s() < end_s; visit_below())
        for (int i = 0; i < 9; i++)
            visit();
    return unused;
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    in_leaf = argc > 2 && argv[2][0] == 'l';
    pthread_t thread;
    if (argc > 2 && !in_leaf)
        return pthread_create(&thread, NULL, argv[2][0] == 'r' ? rarely : in_thread, NULL) ||
               pthread_join(thread, NULL);
    first();
    second();
    return 0;
}
