// How many of a recording's threads ran at once.
#pragma once

#include "host/query/select/selection.h"

struct concurrency {
    uint64_t oversubscribed_ns; // while one was ready but had no CPU
    size_t count;
    uint64_t busy_ns[]; // by how many ran
};

// For g_free. The whole run's is stored, and a selection's comes from the thread states. Returns
// NULL if those have gaps or are too many, or if a filter is not about threads or admits none.
struct concurrency *concurrency_of(const struct query *query, const struct profile_target *target);
