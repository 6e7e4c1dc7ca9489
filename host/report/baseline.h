// A result beside its baseline.
#pragma once

#include "host/query/comparison.h"
#include "host/report/request.h"

// Selects in a run of the baseline what the request selects in its result.
struct query baseline_query(const struct report_request *request, size_t run);

// Returns an array of struct difference, largest first. With no dimensions it has the totals.
GArray *baseline_compare(const struct report_request *request, const struct dimension *const *by,
                         size_t count);

// The module of the largest unmatched row that would otherwise count as a change, or NULL.
const char *baseline_worst_unmatched(const GArray *differences);

// A row for each group, largest difference first.
struct table *baseline_tabulate(const struct report_request *request);

// Fails if the selection cannot be made in a baseline.
bool baseline_check(const struct report_request *request, GError **error);
