// Divides the selected threads' time between the things that can limit a program.
#pragma once

#include "host/query/query.h"

// Summed over threads.
struct bottleneck {
    double cpu_s;
    double allocating_s, stalled_s, spinning_s,
        moving_s;  // parts of that; the last in calls for I/O
    double lock_s; // with a CPU to spare
    double io_s, swapping_s;
    double placed_s, in_calls_s; // waits of any known kind, and those in calls for I/O
    double ready_s;
    double waking_s;  // the part of that which any wake-up takes
    double crowded_s; // the part for which its own threads had the CPU
    uint64_t timer_wakeups;
};

struct bottleneck bottleneck_measure(const struct query *query);
