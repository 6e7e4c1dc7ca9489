// What the page asks of a route.
#pragma once

#include <stdint.h>

#include "host/base/error.h"

struct request {
    const char *route; // after api/
    bool is_post;
    GPtrArray *parameters; // names and values in turn
};

// The last value of a parameter, or NULL.
const char *request_parameter(const struct request *request, const char *name);

// Leaves `*count` as it is if the parameter was not given.
bool request_count(const struct request *request, const char *name, size_t least, size_t most,
                   size_t *count, GError **error);
