// -source-object: one function's or file's weight beside its source lines or its instructions.
#pragma once

#include "host/report/request.h"

struct table *listing_tabulate(const struct report_request *request, GError **error);

// For that. `query` selects the object's samples only.
struct table *listing_of_lines(const struct report_request *request, const struct query *query);
struct table *listing_of_instructions(const struct report_request *request,
                                      const struct query *query);
