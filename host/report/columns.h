// The columns that most reports share: a grouping's label and details, and a figure for each
// metric.
#pragma once

#include "host/query/journal.h"
#include "host/query/ratios.h"
#include "host/report/format/table.h"

// Adds the details of a dimension that the table does not have yet.
void columns_add_details(struct table *table, const struct dimension *dimension);

// Fills in every column that is named after one of the dimension's attributes and is still empty.
void columns_fill(const struct table *table, struct row *row, const struct profile *profile,
                  const struct dimension *dimension, const struct point *point);

// The label and the details of a frame, for a table that repeats few of them in many rows.
void columns_fill_frame(struct table *table, struct row *row, size_t label_column,
                        const struct profile *profile, const struct dimension *of_frames,
                        uint32_t frame);

// A column for each metric, with `suffix` after its name, and their values. Returns what follows.
void columns_add_metric(struct table *table, const struct query *query, uint32_t metric,
                        const char *suffix);
void columns_add_metrics(struct table *table, const struct query *query, const char *suffix);
// One of a row's weights, which may be NULL. Bytes are unknown if a transfer of unknown size is
// among them.
struct value columns_metric_value(const struct profile *profile, const uint64_t *weights,
                                  size_t index);

// An unknown value is not.
static inline bool columns_is_zero(const struct profile *profile, const uint64_t *weights,
                                   size_t index)
{
    return columns_metric_value(profile, weights, index).number == 0;
}

struct value *columns_fill_metrics(struct value *values, const struct profile *profile,
                                   const uint64_t *weights);

// "Guessed", if any of the profile's stacks has a guessed frame. Returns its index, or -1.
int columns_add_guessed(struct table *table, const struct profile *profile);

struct value columns_level_value(const struct profile *profile, const struct journal_level *level,
                                 double number);

// For the longest stretch of a metric that has a title for that, or with NULL of each.
void columns_add_longest(struct table *table, const struct profile *profile, const char *only);
void columns_fill_longest(const struct table *table, struct row *row, const struct profile *profile,
                          const struct group *group);

// For the ratios that the profile has by function. The first is a main column.
void columns_add_ratios(struct table *table, const struct profile *profile);

// Those of the table's last row. `group` may be NULL.
void columns_fill_ratios(const struct table *table, const struct profile *profile,
                         const struct group *group);

struct value columns_ratio_value(enum ratio_id id, double number);

// A table with only the groupings' labels as columns, and a row with its
// labels and details filled in. That returns the values after the labels.
struct table *columns_new_table(const struct dimension *const *by, size_t count);
struct value *columns_add_row(struct table *table, const struct profile *profile,
                              const struct dimension *const *by, size_t count,
                              const struct point *point);

// What the groups' shares are of. It may be VALUE_UNKNOWN.
double columns_lead_total(const struct query *query, const GPtrArray *groups);
