// Finds the threads that cycle.
#pragma once

#include "host/query/latency/cycle.h"

// An array of struct loop, by thread. A deadline of 0 is the one that each was collected with.
GArray *loops_find(const struct profile *profile, int64_t deadline_ns);
