// The tables of the latency reports, which the summary has too.
#pragma once

#include "host/report/request.h"

// Fails for what such a report cannot follow.
bool latency_check_request(const struct report_request *request, GError **error);

struct table *latency_tabulate_loops(const struct query *query);
struct table *latency_tabulate_late_cycles(const struct query *query);
struct table *latency_tabulate_delays(const struct query *query, size_t count);

// Labels for the rows of such tables. Each is empty for what there is none of.
struct value latency_thread_value(const struct profile *profile, uint32_t thread);
struct value latency_function_value(const struct profile *profile, uint32_t frame,
                                    const char *name);
