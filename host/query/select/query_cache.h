// What queries of a profile have worked out and can use again. It makes queries of one profile
// unfit for several threads at once.
#pragma once

#include "host/query/select/selection.h"

// For each stack, a number below the count of stacks. Those that go through the same functions of
// the same modules share one, and the numbers are dense.
const uint32_t *query_cache_twins(const struct profile *profile);

// For each stack, its innermost frame in the query's modes, times 2, plus 1 if it is [unsampled].
const uint32_t *query_cache_leaves(const struct query *query);

// The samples to sum: the mask's, the profile's own, or those of placement_new if the query divides
// time.
const GArray *query_cache_samples(const struct query *query);

// The journal's entries of a kind, by rising time.
const GArray *query_cache_journal(const struct profile *profile, Pb__Journal__Kind kind);

// Where the cycles are kept.
struct profile_cache *query_cache_latency(const struct profile *profile);

// A new reference to the cells that such a query last had, or NULL.
GArray *query_cache_find_cells(const struct query *query, enum point_part wanted);
void query_cache_keep_cells(const struct query *query, enum point_part wanted, GArray *cells);
