// Applies -column, -sort-asc and -sort-desc to a table.
#pragma once

#include "host/report/format/table.h"

// Each list is NULL-terminated, and each of its texts may hold several names between commas.

// Keeps the key columns, and those whose title holds one of the names in any case.
bool arrange_columns(struct table *table, char *const *texts, GError **error);

// Sorts by the named columns, first one first. In a tree, each row keeps its descendants.
bool arrange_rows(struct table *table, char *const *texts, bool descending, GError **error);

// For a table's descendants: puts siblings in the order that arrange_rows was asked for, if any.
// `fill` gives an empty row the values of an item.
void arrange_siblings(const struct table *table, void **items, size_t count,
                      void (*fill)(void *context, struct row *row, const void *item),
                      void *context);
