// A thread that cycles, with its cycles. docs/latency.md has the definitions.
#pragma once

#include "host/profile/profile.h"

struct cycle {
    int64_t begin_ns, end_ns;
    int64_t run_ns;              // when its thread got a CPU, or -1 if that is unknown
    int64_t period_ns, limit_ns; // the loop's, unless its thread ran another one at the time
    uint32_t waker;              // plus 1
    bool is_open;                // its thread never came back to its wait
    bool is_unmeasured;          // its end is not known, so it only counts
    bool follows_gap;            // in the recording, such as a pause
    bool is_late;
    bool is_on_other_path; // of a late cycle, and only for that reason not late itself
};

struct loop {
    uint32_t thread;
    uint32_t stack;    // of its regular wait, or 0
    uint32_t label;    // of the sync object there, or of the annotations that are its cycles
    int64_t period_ns; // 0 unless it is steady
    int64_t usual_ns, limit_ns; // the median cycle, and the longest that is not late
    bool has_timer;
    GArray *cycles; // in order
};

static inline struct cycle *loop_cycle(const struct loop *loop, size_t number)
{
    return &g_array_index(loop->cycles, struct cycle, number);
}

static inline int64_t cycle_ns(const struct cycle *cycle)
{
    return cycle->end_ns - cycle->begin_ns;
}
