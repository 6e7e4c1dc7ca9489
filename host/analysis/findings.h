// What a summary tells its reader to look at: the evidence, then what to do about it.
#pragma once

#include "host/query/query.h"

// Shorter runs are mostly start-up, and say little.
#define FINDINGS_MIN_S 0.2

struct finding {
    const char *id; // stable, for scripts
    char *text;
    bool is_of_run; // it does not follow the selection
};

GPtrArray *findings_new(void);

G_GNUC_PRINTF(3, 4)
void findings_add(GPtrArray *findings, const char *id, const char *format, ...);

// Says that of those from `first` on.
void findings_mark_whole_run(GPtrArray *findings, size_t first);

// The code in a profile that not only bystanders ran. For g_free.
struct own_code {
    bool *has_function;
    bool has_module[];
};

struct own_code *findings_own_code(const struct profile *profile);

// The selected CPU time whose innermost frame has this value of a dimension.
uint64_t findings_cpu_ns_where(const struct query *query, const char *dimension, const char *value);
