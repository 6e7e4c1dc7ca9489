// Rows of values under titles: the shape of every report but the summary.
#pragma once

#include "host/report/format/value.h"

enum column_role {
    COLUMN_KEY, // says what the row is, and is always shown
    COLUMN_MAIN,
    COLUMN_DETAIL, // left out when a terminal is too narrow
};

struct column {
    char *title;
    enum column_role role;
    bool hidden;
    bool is_metric; // so its title is from outside, and may equal another
    bool adds_up;   // over rows
};

struct row {
    unsigned depth;    // in a tree, whose rows stand in depth-first order
    uint32_t likeness; // unless this is 0, rows that share it read the same, whatever their depth
    size_t count;
    const void *item; // for the table's descendants
    struct value values[];
};

struct table;

// `row` is valid during the call only.
typedef void row_visitor(void *context, const struct row *row);

// A tree of stacks can have far more rows than fit in memory. So its table stores only the top
// rows, and those below are made again whenever they are wanted.
struct descendants {
    // Depth first, with siblings in the table's order. NULL if all rows are stored.
    void (*each)(void *maker, const struct row *top, row_visitor *visit, void *context);
    void *maker; // owned by the table
    GDestroyNotify free;
    size_t limit; // on all rows, or 0
};

struct table {
    GArray *columns;
    GPtrArray *rows, *models;
    bool is_tree;
    bool indents;      // by depth. A tree that does not is limited by its top rows.
    bool is_user_only; // libraries count for their callers, though the request did not ask for that
    struct row *rest;  // NULL, or the sums of the rows that were left out
    size_t rest_count;
    struct descendants descendants;
    GArray *sort_columns; // of int, or NULL
    bool sorts_descending;
};

struct table *table_new(void);
void table_free(struct table *table);
DEFINE_OWNED(table)

// All columns come before the first row. `title` is copied.
void table_add_column(struct table *table, const char *title, enum column_role role);

// A main column whose figures add up over rows.
void table_add_sum_column(struct table *table, const char *title);

// A table with these main columns, of which the first is the key. NULL ends them.
struct table *table_of_titles(const char *const *titles);

// The index of the column with this title, or -1.
int table_find_column(const struct table *table, const char *title);

// Its values are empty, for the caller to fill in.
struct row *table_add_row(struct table *table, unsigned depth);

// The same for a row that the table does not store.
struct row *row_new(const struct table *table);
void row_free(void *data);

// Visits the stored rows and their descendants. Returns how many of those the limit left out.
size_t table_each_row(const struct table *table, row_visitor *visit, void *context);

// A row's shown values, keyed by their titles, and how many rows it lies within as JSON. A chain of
// callers is a list under its first, since readers limit how deep JSON may nest.
json_t *table_row_to_json(const struct table *table, const struct row *row);
unsigned table_nesting(const struct table *table, const struct row *row);

// A row that is never shown, from which others can borrow texts. It is empty at first.
struct row *table_model(struct table *table, size_t number);

static inline struct column *table_column(const struct table *table, size_t index)
{
    return &g_array_index(table->columns, struct column, index);
}

static inline struct row *table_row(const struct table *table, size_t index)
{
    return table->rows->pdata[index];
}

// Keeps the first rows. 0 keeps all.
void table_limit(struct table *table, size_t count);

// Keeps the rows of a flat table whose label or module holds this, in any case. With a ( in it, a
// function's parameters count too.
void table_search(struct table *table, const char *text);
