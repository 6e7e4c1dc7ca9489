// The tracepoints that the host names. Each hit is a small record in one ring and a stack in
// another, so that a flood of stacks leaves the counts exact.
#pragma once

#include "agent/sources/perf/source.h"

// Finds them in tracefs, and lists them in the context and in Started.
bool tracepoints_resolve(struct perf_context *context, struct problem *problem);
