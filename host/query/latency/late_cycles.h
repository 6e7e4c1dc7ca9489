// Explains the late cycles of a profile's loops.
#pragma once

#include "host/query/latency/causes.h"
#include "host/query/latency/loops.h"
#include "host/query/latency/path.h"

struct late_cycle {
    const struct loop *loop;
    uint32_t number;
    struct explanation why;
};

static inline const struct cycle *late_cycle_times(const struct late_cycle *late)
{
    return loop_cycle(late->loop, late->number);
}

// An array of struct late_cycle, the worst first. It takes back the lateness of a cycle that lies
// on another's path, and of one whose records are missing. Those it counts.
GArray *late_cycles_find(const struct profile *profile, const GArray *loops, struct paths *paths,
                         size_t *doubtful_count);

// Points to each of such an array in the order of their beginnings, in which tracing is fastest.
GPtrArray *late_cycles_in_order(GArray *cycles);

// An array of struct step.
GArray *late_cycles_trace(struct paths *paths, const struct loop *loop, size_t number);
