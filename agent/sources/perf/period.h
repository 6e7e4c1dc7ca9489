// The periods of sampling clocks, chosen so that samples cannot keep step with a program.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    // Where timers move in ticks, one with this period expires at each.
    PERIOD_EVERY_TICK_NS = 10000
};

// Any fixed period is a simple fraction of some program's own, so a clock has a series of them.
struct period_series {
    uint32_t draws;
    int32_t change; // of the last, in SAMPLE_WHOLE_PERIOD parts of the mean
};

// The next period, which is even. The first lies near `mean`, and two in a row average it. What a
// period must avoid depends on what it is `spread` for.
enum period_spread {
    PERIOD_AGAINST_TIMERS, // loops of a round length, which the mean is too
    PERIOD_AGAINST_STARTS, // the same offsets from the start of each burst or thread
};

uint64_t period_next(struct period_series *series, uint64_t mean, enum period_spread spread,
                     uint32_t *random);

// Watches where samples fall within a thread's bursts of work. A sample lengthens a burst or not,
// by where it strikes, and that pulls regular bursts into step with about one period in ten.
// All zeros is a start.
struct period_watch {
    uint32_t offsets_ns[2]; // of the last samples
    uint32_t count;
    uint64_t moved_ns;
};

// Takes a sample that came so long after its burst began.
void period_watch_sample(struct period_watch *watch, uint64_t offset_ns);

// Whether they have kept to one or two places. Once it has enough to tell, it starts afresh.
bool period_is_in_step(struct period_watch *watch, uint64_t burst_ns);

// Turns samples of any short periods into samples that each stand for one interval: from each
// interval's worth, it keeps the one that covers a moment chosen at random. All zeros is a start.
struct period_thinning {
    uint64_t place_ns, chosen_ns;
};

// Returns how many intervals a sample that stands for `span_ns` is to stand for, which is often 0.
uint32_t period_thin(struct period_thinning *thinning, uint64_t span_ns, uint64_t interval_ns,
                     uint32_t *random);
