// A profile beside repeated runs of its baseline, by names that survive a rebuild, in its lead
// metric.
#pragma once

#include "host/query/query.h"

struct difference {
    const struct profile *profile; // one that has the group
    struct point point;
    double before, after; // each for one run
    double noise;         // a smaller difference may be chance: of sampling, or between runs
    double sampling_noise;
    const char *unmatched; // NULL, or a module of the group that the two name differently
};

struct comparison {
    const struct query *befores; // one for each run, and at least one
    size_t before_count;
    const struct query *after;
    size_t after_count; // of runs that are merged in it
};

// Returns an array of struct difference, largest first. With no dimensions it has the totals.
GArray *comparison_new(const struct comparison *sides, const struct dimension *const *by,
                       size_t count);

// One side's part of a difference's noise, which is the root of the sum of their squares.
double comparison_noise(const struct profile *profile, uint32_t metric, double weight,
                        uint64_t count);
