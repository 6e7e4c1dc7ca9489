// Puts a target's times on the profile's one axis. `anchor` is 0 at first, and remembers where the
// last time lay.
#pragma once

#include "host/profile/profile.h"

// Times are kept within this of each other, so that no sum or difference overflows.
#define MAX_TIME_NS (INT64_C(1) << 61)

// On the host's wall clock.
uint64_t time_axis_wall_ns(const Pb__Target *target, uint64_t time_ns, size_t *anchor);

int64_t time_axis_ns(const struct profile *profile, const Pb__Target *target, uint64_t time_ns,
                     size_t *anchor);
