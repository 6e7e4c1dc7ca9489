// The rows for what an agent has summed over a while. `row` says where they belong and has the
// metric, and `sum` is a TRACE_SUM.
#pragma once

#include "host/finalize/tables/context.h"

static inline uint64_t sum_count(const struct trace_record *sum)
{
    return sum->values[1];
}

// The longest stretch gets a row of its own, whose span is its weight.
void sums_add_time(const struct finalize_context *context, const struct trace_record *sum,
                   struct sample_row row);

// A weight that is spread over the same while.
void sums_add_beside(const struct finalize_context *context, const struct trace_record *sum,
                     struct sample_row row, uint32_t metric, uint64_t weight);

// A row with its span and weight set. What a ring buffer has deleted of the span is left out.
void sums_add_span(const struct finalize_context *context, struct sample_row row);
