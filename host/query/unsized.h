// Transfers whose bytes the agent cannot see, such as io_uring's. A sum of bytes that includes one
// is unknown.
#pragma once

#include "host/query/query.h"

// Whether that is so of one metric among the weights of all.
bool unsized_spoils(const struct profile *profile, const uint64_t *weights, size_t metric);

// For output that has no way to mark a sum of the query's lead metric as unknown.
bool unsized_check(const struct query *query, GError **error);
