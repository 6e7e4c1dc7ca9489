// Finds a thread or process in another run, where it has another number.
#pragma once

#include "host/query/select/selection.h"

// The query's filters for `other`, for g_free. A TID or PID becomes that of its counterpart: the
// one of the same name that started in the same place among its namesakes. It stays as it is if
// `other` has that number too, or no counterpart.
struct filter *counterparts_of_filters(const struct query *query, const struct profile *other);
