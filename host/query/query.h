// The one query engine: selects samples, and sums their weights by group. Every report and export
// is a presentation of what it returns.
#pragma once

#include "host/query/select/selection.h"

// The selected samples that share a metric and the wanted parts of a point.
struct cell {
    struct point point;     // parts that were not wanted are those of one of the samples
    uint32_t stack, metric; // the same goes for the stack
    uint64_t weight, count; // the count is of real samples
    uint64_t longest_ns;    // of those that are one stretch of time, whose span is their weight
};

// Returns an array of struct cell, which must not be changed.
GArray *query_cells(const struct query *query, enum point_part wanted);

// For what needs each selected sample's own time, as it was recorded. They come in no order, cut to
// the selected time. Those that follow from thread states come only `with_waits`.
void query_each_sample(const struct query *query, bool with_waits,
                       void (*visit)(void *context, const struct profile_sample *sample),
                       void *context);

struct group {
    struct point point;   // one of its points,
    uint32_t stack;       // and that point's stack
    GPtrArray *parts;     // groups within it, heaviest first, or NULL
    uint64_t *counts;     // of real samples, by metric
    uint64_t *longest_ns; // by metric; see struct cell
    uint64_t weights[];   // by metric
};

// With no weight. For g_free, while it has no parts.
struct group *query_group_new(const struct profile *profile, const struct point *point,
                              uint32_t stack);

// Returns the groups, heaviest first by the lead metric, then by each in turn. With no dimensions
// there is one group, unless nothing is selected.
GPtrArray *query_groups(const struct query *query, const struct dimension *const *by, size_t count);

// The same with parts: by a further dimension, or by their whole path in a dimension of frames.
GPtrArray *query_groups_split(const struct query *query, const struct dimension *const *by,
                              size_t count, const struct dimension *further);
GPtrArray *query_groups_by_path(const struct query *query, const struct dimension *const *by,
                                size_t count, const struct dimension *of_frames);

// Negative if `a` is the heavier.
int query_compare_weights(const struct query *query, const uint64_t *a, const uint64_t *b);

// The selected weight of a metric, which may be -1 for one that the profile lacks.
uint64_t query_total(const struct query *query, int metric);
uint64_t query_named_total(const struct query *query, const char *metric);
