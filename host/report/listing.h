// -source-object: one function's or file's weight beside its source lines or its instructions.
#pragma once

#include "host/query/inclusive.h"
#include "host/report/request.h"

struct table *listing_tabulate(const struct report_request *request, GError **error);

// For that. `code` has the object's lines or addresses, which they put in order.
struct table *listing_of_lines(const struct report_request *request, struct inclusive *code);
struct table *listing_of_instructions(const struct report_request *request, struct inclusive *code);
