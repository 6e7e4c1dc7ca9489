// Two callers with frames of one size take turns to open the same region, for 1.8 ms
// and for 0.1 ms. With -DTOOL it is an OMPT tool instead, which says that it was started.
#include <stdio.h>

#ifdef TOOL
static int initialize(void)
{
    return puts("the tool runs") > 0;
}

static void finalize(void)
{
}

void *ompt_start_tool(void)
{
    static void *tool[4] = {initialize, finalize};
    return tool;
}
#else
#include <omp.h>

#define OWN __attribute__((noinline))
#define DEFINE_WORK(name, seconds)                                                                 \
    OWN static void name(void)                                                                     \
    {                                                                                              \
        for (double end_s = omp_get_wtime() + (seconds); omp_get_wtime() < end_s;)                 \
            for (volatile int step = 0; step < 1000; step++)                                       \
                continue;                                                                          \
    }

DEFINE_WORK(long_work, 0.0018)
DEFINE_WORK(short_work, 0.0001)

static void (*volatile work)(void);

OWN static void solve(void)
{
#pragma omp parallel num_threads(2)
    work();
}

OWN static void long_caller(void)
{
    work = long_work;
    solve();
}

OWN static void short_caller(void)
{
    work = short_work;
    solve();
}

int main(void)
{
    for (int i = 0; i < 150; i++) {
        long_caller();
        short_caller();
    }
    return 0;
}
#endif
