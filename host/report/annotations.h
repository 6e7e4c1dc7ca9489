// Tables of what the application said through ITT.
#pragma once

#include "host/report/format/outline.h"
#include "host/report/request.h"

// Hotspots by task, with the tasks' own elapsed times and counts.
struct table *annotations_tabulate_tasks(const struct query *query);

// Adds tasks, frames and markers, where there are any.
void annotations_describe(struct outline *outline, const struct query *query, size_t limit);
