// Rations work that can wait, so that it does not take the CPU from the application. It may run
// while a CPU is idle, and otherwise for a small share of the time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All zeros is a start.
struct spare_time {
    int64_t credit_ns;
    uint64_t checked_ns;
};

// Whether a short step may be taken now. The share is 1 shifted down by `shift`.
bool spare_time_begin(struct spare_time *time, unsigned shift);
void spare_time_end(struct spare_time *time);
