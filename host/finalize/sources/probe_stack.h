// The stack that a probe sent, until the record that it belongs to follows.
#pragma once

#include "host/finalize/tables/context.h"
#include "proto/trace.h"

struct probe_stack {
    uint64_t time_ns;
    uint32_t tid, stack;
};

// Without the frames of the probe, or of an OpenMP runtime that called it.
struct probe_stack probe_stack_of(const struct finalize_context *context,
                                  const struct sample *sample, const struct unwind_stack *user);

// 0 if the record came without one.
static inline uint32_t probe_stack_for(const struct probe_stack *held,
                                       const struct trace_record *record)
{
    return held->tid == record->tid && held->time_ns == record->time_ns ? held->stack : 0;
}
