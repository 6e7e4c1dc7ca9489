// A loop of 1,000 cycles of 1 ms. Every fourth works until a few microseconds before the next is
// due, so that its timer can expire after the call has begun and before the thread has blocked.
#include <sched.h>
#include <stdint.h>
#include <time.h>

enum {
    CYCLES = 1000,
    PERIOD_NS = 1000000,
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(void)
{
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){50});
    int64_t due_ns = now_ns();
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        due_ns += PERIOD_NS;
        while (cycle % 4 == 2 && now_ns() < due_ns - 15 * cycle)
            continue;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){due_ns / 1000000000, due_ns % 1000000000}, NULL);
    }
    return 0;
}
