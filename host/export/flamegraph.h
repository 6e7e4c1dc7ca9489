// Flame graphs as SVG, which needs no script and fetches nothing.
#pragma once

#include "host/query/query.h"

// One to take in at a glance, of bounded size. It hangs from its root, and ends where few stacks go
// deeper. What it leaves out has grey boxes that carry the weight.
void flamegraph_write_overview(const struct query *query, GString *out);
