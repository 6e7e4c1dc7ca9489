// Figures of the whole machine over time, mostly from counters in polled files.
#pragma once

#include "host/finalize/sources/source.h"
#include "proto/format.h"

#define NEEDS_TRACEPOINTS "it takes root and a kernel with " TRACEPOINT_OPTIONS

enum {
    SERIES_POLL_MS = 1000
};

// It can be the whole state of a source.
struct series {
    const struct finalize_context *context;
    GHashTable *counters, *values; // by name
    uint64_t first_ns;
    uint32_t first_metric; // these two are for the source to use
    uint64_t total;
};

void *series_open(const struct finalize_context *context);
void series_close(void *self);

// How much a counter has risen since it was last given. 0 at first, and for a file without a span.
uint64_t series_rise(struct series *series, const struct source_file *file, const char *name,
                     size_t index, uint64_t count);

enum series_options {
    SERIES_OVER_SPAN = 0, // the value held since the file was last read
    SERIES_FROM_NOW = 1 << 0,
    SERIES_EVEN_IF_0 = 1 << 1, // otherwise it is left out until it first has a value
    SERIES_FRACTION = 1 << 2,
};

// Its title is `subject` and then `figure`.
void series_add(struct series *series, const struct source_file *file, const char *subject,
                const char *figure, double value, enum series_options options);

static inline double series_per_second(const struct source_file *file, double rise)
{
    return file->span_ns ? rise * 1e9 / file->span_ns : 0;
}

// The sum of the first numbers on the lines that begin so.
uint64_t series_sum_lines(const struct source_file *file, const char *prefix);
