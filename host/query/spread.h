// How far a new run may lie from repeated earlier ones by chance.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// All zeros has no runs.
struct spread {
    size_t count;
    double sum, squares;
};

void spread_add(struct spread *spread, double value);
double spread_mean(const struct spread *spread);

// One run in 200 exceeds the mean by this, and one in 10 by `spread_usual`. For few runs the first
// is capped, and so is exceeded more often. A single run has no spread, so a usual one is assumed
// if the value `is_timed`, and so depends on the machine's speed.
double spread_rare(const struct spread *spread, bool is_timed);
double spread_usual(const struct spread *spread, bool is_timed);

enum {
    SPREAD_ASSUMED_PERCENT = 20, // of the mean, for `spread_rare`
    SPREAD_MIN_RUNS = 3,         // that say more than the assumption
};
