// The hotspots report by region and by computing task, which have figures of their own.
#pragma once

#include "host/report/request.h"

struct table *runtime_rows_of_regions(const struct query *query);
struct table *runtime_rows_of_computing_tasks(const struct query *query);
