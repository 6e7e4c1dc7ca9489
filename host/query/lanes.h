// Weight over time for each thread or function, as dense arrays: what a timeline draws.
#pragma once

#include "host/query/query.h"

enum {
    LANES_MAX_METRICS = 4
};

struct lane {
    struct point point;
    double totals[LANES_MAX_METRICS];
    uint32_t rank;   // its best place among the lanes in any metric
    float weights[]; // by metric, then by bin
};

// Sets the query's bins to divide its time into `bin_count`.
void lanes_divide(struct query *query, uint32_t bin_count);

// `by` is a dimension of threads or of frames. Returns the lanes that have any weight in these
// metrics: the heaviest in each metric, then the second heaviest in each, and so on.
GPtrArray *lanes_new(const struct query *query, const struct dimension *by, const int *metrics,
                     size_t metric_count, uint32_t bin_count);
