// The order of a list of functions or of a node's children.
#pragma once

#include "host/query/select/dimension.h"
#include "host/viewer/answers/request.h"

struct ordering {
    enum {
        ORDER_BY_TOTAL,
        ORDER_BY_SELF,
        ORDER_BY_NAME,
        ORDER_BY_MODULE,
    } column;
    bool is_falling;
};

// From a parameter such as "name", or "-self" to fall. Without it, the total falls.
bool ordering_read(const struct request *request, const char *name, struct ordering *ordering,
                   GError **error);

struct listed {
    void *item;
    const struct dimension *dimension;
    const struct point *point;
    uint64_t self, total;
    char *text; // for the sort's own use
};

// Sorts an array of those. Equals keep their order.
void ordering_apply(const struct ordering *ordering, const struct profile *profile, GArray *list);
