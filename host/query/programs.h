// The selected processes by program: by name alone, or by lineage.
#pragma once

#include "host/query/query.h"

struct program {
    uint32_t parent; // by lineage: its index
    const char *name;
    uint32_t processes, starts; // that lived and that began in the selected time
    bool has_ended;             // one of them, during the run
    struct group *own;          // or NULL
    uint64_t *total;            // by metric, with its descendants
};

struct programs {
    GArray *all;
    GPtrArray *groups;
};

// By lineage, all of the profile's are there with their own indexes. By name, those that have any
// weight, heaviest first.
struct programs *programs_by_name(const struct query *query);
struct programs *programs_by_lineage(const struct query *query);
void programs_free(struct programs *programs);
DEFINE_OWNED(programs)

static inline struct program *programs_at(const struct programs *programs, size_t index)
{
    return &g_array_index(programs->all, struct program, index);
}
