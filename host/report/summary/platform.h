// What was run, on which machines, and how it was sampled.
#pragma once

#include "host/query/query.h"
#include "host/report/format/outline.h"

void platform_describe(struct outline *outline, const struct query *query);

// What was profiled, where and by which analysis, in one line.
char *platform_title(const struct profile *profile);
