// A row for each group of samples, with its own weight in each metric.
#pragma once

#include "host/report/request.h"

struct table *hotspots_tabulate(const struct query *query, const struct dimension *const *by,
                                size_t count);

// Shows the first column and, however narrow the terminal, those of these titles. NULL ends them.
void hotspots_show_only(struct table *table, const char *const *titles);

// For a summary: the groups that are heaviest in a metric, charged to the user's own code, with
// only the columns of these titles.
struct table *hotspots_top(const struct query *query, const char *metric, const char *grouping,
                           size_t limit, const char *const *titles);
