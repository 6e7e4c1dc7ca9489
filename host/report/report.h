// The reports: presentations of what the query engine returns.
#pragma once

#include "host/report/request.h"

// NULL-terminated.
extern const struct report *const reports[];

const struct report *report_find(const char *name, GError **error);

// A report that fails its threshold is still in `out`.
bool report_write(const struct report *report, const struct report_request *request, GString *out,
                  GError **error);
