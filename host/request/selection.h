// The query that the command line describes, for reports and exports alike.
#pragma once

#include "host/query/query.h"
#include "host/request/arguments.h"

struct selection {
    struct query query; // without a profile
    GArray *filters;
    GPtrArray *group_by;
    struct filter source_object; // without a dimension if there is none
};

// Points a query at a profile, and at the metric of -metric.
bool selection_aim(const struct arguments *arguments, struct query *query,
                   const struct profile *profile, GError **error);

struct selection *selection_new(const struct arguments *arguments, GError **error);
void selection_free(struct selection *selection);
DEFINE_OWNED(selection)

// 0 if none is given.
bool selection_read_deadline(const struct arguments *arguments, int64_t *deadline_ns,
                             GError **error);
