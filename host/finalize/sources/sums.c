#include "host/finalize/sources/sums.h"

enum {
    SPAN,
    TOTAL = 2,
    LONGEST,
    LONGEST_AGO,
};

void sums_add_span(const struct finalize_context *context, struct sample_row row)
{
    uint64_t kept_ns = row.time_ns - MIN(context->account->kept_from_ns, row.time_ns);
    if (row.span_ns > kept_ns) {
        row.weight = MIN((double)row.weight * kept_ns / row.span_ns + 0.5, (double)INT64_MAX);
        row.span_ns = kept_ns;
    }
    if (row.weight)
        builder_add_sample(context->builder, &row);
}

void sums_add_time(const struct finalize_context *context, const struct trace_record *sum,
                   struct sample_row row)
{
    uint64_t longest_ns = MIN(sum->values[LONGEST], sum->values[TOTAL]);
    row.time_ns = sum->time_ns - MIN(sum->values[LONGEST_AGO], sum->time_ns);
    row.weight = row.span_ns = longest_ns;
    sums_add_span(context, row);
    row.time_ns = sum->time_ns;
    row.weight = sum->values[TOTAL] - longest_ns;
    row.span_ns = MAX(sum->values[SPAN], row.weight + 1);
    sums_add_span(context, row);
}

// A single one is not divided.
void sums_add_beside(const struct finalize_context *context, const struct trace_record *sum,
                     struct sample_row row, uint32_t metric, uint64_t weight)
{
    row.time_ns = sum->time_ns;
    row.span_ns = sum_count(sum) > 1 ? sum->values[SPAN] : 0;
    row.metric = metric;
    row.weight = weight;
    sums_add_span(context, row);
}
