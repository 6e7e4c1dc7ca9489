// The weight of places in some code, with that of all that they call.
#pragma once

#include "host/query/query.h"

struct place {
    struct group *group; // its own weights
    uint64_t total;      // in the lead metric. Recursion counts once.
};

struct inclusive {
    GArray *places;       // of struct place, in no order
    uint64_t self, total; // of the whole object
};

// The frames that match `object`, by a dimension. Those that only call others are among them.
struct inclusive *inclusive_new(const struct query *query, const struct filter *object,
                                const struct dimension *by);
void inclusive_free(struct inclusive *inclusive);
DEFINE_OWNED(inclusive)
