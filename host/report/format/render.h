// Writes a table as text, CSV or JSON.
#pragma once

#include "host/report/format/style.h"
#include "host/report/format/table.h"

void render_table(GString *out, const struct table *table, const struct style *style);

// The same, but passes on what `out` holds whenever that is long. At least the last row stays.
void render_long_table(GString *out, const struct table *table, const struct style *style,
                       const struct spillway *spillway);

// An array with an object for each stored row, keyed by the titles. In a tree, each has its
// "children".
json_t *render_json(const struct table *table);
