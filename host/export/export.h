// The formats in which other tools read a profile.
#pragma once

#include "host/export/spillway.h"
#include "host/query/query.h"

struct export_format {
    const char *name;
    const char *description;
    bool is_binary;
    bool (*write)(const struct query *query, GString *out, const struct spillway *spillway,
                  GError **error);
    bool has_states;
};

// NULL-terminated.
extern const struct export_format *const export_formats[];

const struct export_format *export_find(const char *name, GError **error);
