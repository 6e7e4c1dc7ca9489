// Says in sentences why a cycle was late, and what would help.
#pragma once

#include "host/query/latency/latency.h"

// As in "71.6 ms" or "450 us". For g_free, as all below.
char *late_cycle_spell_time(int64_t time_ns);

// From "At 41.203 s" on.
char *late_cycle_explain(const struct profile *profile, const struct late_cycle *late);

// NULL where the evidence does not point to one.
char *late_cycle_remedy(const struct query *query, const struct late_cycle *late);
