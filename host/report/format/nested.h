// Writes a tree as JSON or XML row by row, since a whole document of it may not fit in memory.
#pragma once

#include "host/report/format/style.h"
#include "host/report/format/table.h"

// Gives the text that render_json's document would.
void nested_write(GString *out, const struct table *table, enum report_format format,
                  const struct spillway *spillway);
