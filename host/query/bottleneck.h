// Divides the selected threads' time between the things that can limit a program.
#pragma once

#include "host/query/query.h"

// Summed over threads.
struct bottleneck {
    double cpu_s;
    double allocating_s, stalled_s, spinning_s; // parts of that
    double lock_s;                              // with a CPU to spare
    double io_s, swapping_s;
    double ready_s;
    double crowded_s; // the part of that for which its own threads had the CPU
    uint64_t timer_wakeups;
};

struct bottleneck bottleneck_measure(const struct query *query);
