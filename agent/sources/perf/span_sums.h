// Sums the time of interrupts, and of other spans between two tracepoints of the whole machine.
#pragma once

#include "agent/sources/perf/source.h"

// All zeros is empty.
struct span_sums {
    struct buffer all;
};

// Both are TRACE_MACHINE_EVENT records. The first has no kind if it is not known, and in place
// of a length the `spans_ns` that its CPU had then.
void span_sums_add(struct span_sums *sums, struct perf_context *context,
                   const struct trace_record *begin, const struct trace_record *end);

// Those that are due.
void span_sums_send(struct span_sums *sums, struct recorder *recorder, uint64_t now_ns);
