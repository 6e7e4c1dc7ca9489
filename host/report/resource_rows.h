// A row for each file, device, kind of operation or interrupt, with only the figures that those
// have.
#pragma once

#include "host/report/request.h"

// NULL unless one of the groupings is such a one, and the profile has its figures.
struct table *resource_rows(const struct query *query, const struct dimension *const *by,
                            size_t count);
