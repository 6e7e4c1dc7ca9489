// The longest times for which threads were ready without a CPU.
#pragma once

#include "host/query/latency/latency.h"

struct delay {
    int64_t begin_ns, end_ns;
    uint32_t thread;
    struct explanation why;
};

// Of the selected threads and time, the longest first. An array of struct delay.
GArray *delays_longest(const struct query *query, size_t count);
