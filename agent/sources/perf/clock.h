// The sampling clock's events, shared by the files that make up that source. docs/sampling.md says
// why there are several.
#pragma once

#include "agent/sources/perf/period.h"
#include "agent/sources/perf/source.h"

// For a thread on a CPU, one of these is on at a time.
enum clock_kind {
    CLOCK_USUAL, // runs while a thread does, and is inherited by those that it starts
    CLOCK_FINE,  // the same with a shorter period, for threads that end soon
    CLOCK_OF_CPU,
};

struct clock_event {
    struct perf_event base;
    enum clock_kind kind;
    uint32_t owner; // an index, unless it is a CPU's
    bool on;
    bool is_waiting; // to take over from the others
    // Its own samples go on bearing the period that it was opened with. That one is odd, and all
    // that threads inherit are even.
    uint64_t period, old_period, changed_ns;
    struct period_series series;
    struct period_watch watch;
    uint32_t own_samples, inherited_samples; // since the period last changed
    uint32_t samples;
    uint64_t used_then_ns; // its own thread's CPU time at the change,
    uint32_t blocks_then;  // and how often that had slept
    uint64_t begun_ns;     // when the present period began, in that CPU time or on a CPU's clock
    uint64_t carried_ns;   // of one that was cut short, for the next sample to stand for
};

// A thread on which clocks were opened, with all that have inherited them.
struct clock_owner {
    uint32_t tid;
    int anchor_fd;
    bool is_waiting, is_fine;
    // Lately: their CPU time, and as much as would make their brief threads' beginnings negligible.
    uint64_t cpu_ns, brief_ns;
    uint64_t life_ns; // the mean CPU time of the last brief ones
};

struct clock_cpu {
    struct period_thinning thinning;
    bool has_own_clock;
    uint64_t wanted_ns; // when it was last busy enough for that
    uint32_t turns_then;
    uint64_t busy_then_ns;
    uint64_t period_ns;   // the mean of its last samples
    uint64_t throttle_ns; // when the kernel last suspended a clock
};

struct clock_source {
    struct perf_source base;
    struct buffer owners;
    struct clock_cpu *cpus;             // by number
    uint64_t usual_period, fine_period; // means, in nanoseconds or cycles; the second may be 0
    uint64_t tick_ns;                   // if that is all that they can be
    uint64_t least_ns;                  // that the kernel's limit on the rate allows
    uint32_t random;
    bool on;
    bool is_throttled; // since the last review
    bool may_use_cpus, may_reopen;
    uint64_t opened_ns, reviewed_ns, reopened_ns;
    uint64_t sampled_ns, sampled_at_reopening_ns;
};

#define CLOCK_EACH(event, source)                                                                  \
    for (struct clock_event * (event) = BUFFER_ITEMS(&(source)->base.events, struct clock_event),  \
                              *last_ = BUFFER_END(&(source)->base.events, struct clock_event);     \
         (event) != last_; (event)++)

static inline struct clock_owner *clock_owner_at(const struct clock_source *source, uint32_t index)
{
    return &BUFFER_ITEMS(&source->owners, struct clock_owner)[index];
}

// Both leave the new events off, and fail with errno.
bool clock_open_thread(struct clock_source *source, int tid, bool is_waiting);
bool clock_open_cpu(struct clock_source *source, int cpu);

// Gives an event its next period, which begins at once.
void clock_change_period(struct clock_source *source, struct clock_event *event,
                         enum period_spread spread);

// Switches each event as it should now be.
void clock_apply(struct clock_source *source);

// A thread keeps the period that it has inherited for life. So if such threads use much time, each
// is given clocks of its own, and the old ones are closed. That takes two calls, with a draining
// of the rings before each.
void clock_reopen(struct clock_source *source, uint64_t now_ns);

// Between the two calls, undoes the first.
void clock_stop_reopening(struct clock_source *source);
