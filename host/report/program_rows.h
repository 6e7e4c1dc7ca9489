// A row for each program, however many processes ran it.
#pragma once

#include "host/report/request.h"

struct table *program_rows_by_name(const struct query *query);

// Under the programs that started them. A row's figures take in its descendants', but its counts of
// processes do not.
struct table *program_rows_as_tree(const struct query *query);
