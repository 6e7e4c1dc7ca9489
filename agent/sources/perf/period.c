#include "agent/sources/perf/period.h"

#include <sys/param.h>

#include "agent/os/random.h"
#include "proto/codec.h"

// In SAMPLE_WHOLE_PERIOD parts. The wider the range, the rarer is a period that happens to suit a
// given program.
enum {
    MIN_CHANGE = 32,
    MAX_FIRST_CHANGE = 96,
    MAX_CHANGE = 308,
    MAX_SMOOTH_CHANGE = 512,
};

enum {
    MIN_WATCHED = 7
};

static int32_t draw_change(bool is_first, enum period_spread spread, uint32_t *random)
{
    // A triangle has no edges, so it spreads evenly over any shorter cycle.
    if (!is_first && spread == PERIOD_AGAINST_STARTS) {
        int32_t up = random_below(random, MAX_SMOOTH_CHANGE);
        return up - (int32_t)random_below(random, MAX_SMOOTH_CHANGE);
    }
    uint32_t most = is_first ? MAX_FIRST_CHANGE : MAX_CHANGE;
    int32_t change = (MIN_CHANGE + random_below(random, most - MIN_CHANGE)) | 1;
    return random_below(random, 2) ? change : -change;
}

uint64_t period_next(struct period_series *series, uint64_t mean, enum period_spread spread,
                     uint32_t *random)
{
    // The first stands alone, and pairs follow.
    series->change = series->draws && series->draws % 2 == 0
                         ? -series->change
                         : draw_change(!series->draws, spread, random);
    series->draws++;
    return mean * (uint32_t)(SAMPLE_WHOLE_PERIOD + series->change) / SAMPLE_WHOLE_PERIOD &
           ~UINT64_C(1);
}

void period_watch_sample(struct period_watch *watch, uint64_t offset_ns)
{
    uint32_t *before = &watch->offsets_ns[watch->count % 2], now = MIN(offset_ns, UINT32_MAX);
    if (watch->count++ >= 2)
        watch->moved_ns += MAX(*before, now) - MIN(*before, now);
    *before = now;
}

// By chance they would move by a third of the burst.
bool period_is_in_step(struct period_watch *watch, uint64_t burst_ns)
{
    if (watch->count < MIN_WATCHED)
        return false;
    bool is_in_step = watch->moved_ns / (watch->count - 2) < burst_ns / 7;
    *watch = (struct period_watch){0};
    return is_in_step;
}

uint32_t period_thin(struct period_thinning *thinning, uint64_t span_ns, uint64_t interval_ns,
                     uint32_t *random)
{
    uint32_t count = span_ns / interval_ns;
    for (span_ns %= interval_ns; span_ns;) {
        if (!thinning->place_ns)
            thinning->chosen_ns = random_below(random, MIN(interval_ns, UINT32_MAX));
        uint64_t step_ns = MIN(span_ns, interval_ns - thinning->place_ns);
        count += thinning->chosen_ns - thinning->place_ns < step_ns;
        thinning->place_ns = (thinning->place_ns + step_ns) % interval_ns;
        span_ns -= step_ns;
    }
    return count;
}
