// Finds out by trial whether the CPU's cycle counter can drive sampling.
#pragma once

#include <stdint.h>

#include "agent/os/problem.h"

// Spins for a few milliseconds. Returns the cycles in `interval_ns`, or 0.
uint64_t perf_pmu_period(uint64_t interval_ns, struct problem *problem);
