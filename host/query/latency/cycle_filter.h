// Turns a query's filters on cycles into its mask.
#pragma once

#include "host/query/select/selection.h"

// The mask has each selected cycle on its own thread, and its critical path on the others. It is
// the profile's, and lasts until the next query of that is given one.
bool cycle_filter_apply(struct query *query, GError **error);
