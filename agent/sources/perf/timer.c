#include "agent/sources/perf/timer.h"

#include <sys/param.h>

#include "agent/os/system.h"
#include "agent/sources/perf/open.h"
#include "proto/clock.h"

enum {
    PRECISE_NS = 1000,
    // The limit holds for each tick, and a period may lie well below the mean.
    THROTTLE_MARGIN = 3,
    DEFAULT_MAX_RATE = 100000,
    TRIAL_PERIOD_NS = 200000,
    TRIALS = 5,
};

uint64_t timer_tick_ns(void)
{
    struct timespec step = {0};
    clock_getres(CLOCK_MONOTONIC, &step);
    return step.tv_nsec > PRECISE_NS ? step.tv_nsec : 0;
}

// At the default limit the timer's own is reached first.
uint64_t timer_min_period_ns(void)
{
    long long rate = system_read_number("/proc/sys/kernel/perf_event_max_sample_rate", "", 0);
    return rate > 0 && rate < DEFAULT_MAX_RATE ? THROTTLE_MARGIN * NS_PER_S / rate : 0;
}

// Each trial lasts a period, so its longest gap is the interrupt. Anything else only adds.
uint64_t timer_cost_ns(void)
{
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_CPU_CLOCK);
    attr.sample_period = TRIAL_PERIOD_NS;
    attr.disabled = 0;
    int fd = perf_open(&attr, 0, -1);
    uint64_t gaps_ns[TRIALS] = {0}, now_ns = clock_now_ns();
    for (int i = 0; i < TRIALS; i++) {
        uint64_t gap_ns = 0;
        for (uint64_t end_ns = now_ns + TRIAL_PERIOD_NS; now_ns < end_ns;) {
            uint64_t before_ns = now_ns;
            now_ns = clock_now_ns();
            gap_ns = MAX(gap_ns, now_ns - before_ns);
        }
        int at = i;
        for (; at && gaps_ns[at - 1] > gap_ns; at--)
            gaps_ns[at] = gaps_ns[at - 1];
        gaps_ns[at] = gap_ns;
    }
    fd_close(&fd);
    return gaps_ns[TRIALS / 2];
}
