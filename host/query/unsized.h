// Transfers whose bytes the agent cannot see, such as io_uring's. A sum of bytes that includes one
// is unknown.
#pragma once

#include "host/query/query.h"

// The metric that counts those missing from `metric`, or -1 if none are.
int unsized_find_metric(const struct profile *profile, const struct metric *metric);

// For output that has no way to mark a sum of the query's lead metric as unknown.
bool unsized_check(const struct query *query, GError **error);
