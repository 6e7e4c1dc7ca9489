#include "host/report/format/table.h"

#include <strings.h>

#include "host/base/text.h"

static void column_clear(void *column)
{
    g_free(((struct column *)column)->title);
}

static void row_free(void *data)
{
    struct row *row = data;
    for (size_t i = 0; row && i < row->count; i++)
        if (!row->values[i].is_borrowed)
            g_free(row->values[i].text);
    g_free(row);
}

struct table *table_new(void)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = g_array_new(false, false, sizeof(struct column));
    g_array_set_clear_func(table->columns, column_clear);
    table->rows = g_ptr_array_new_with_free_func(row_free);
    table->models = g_ptr_array_new_with_free_func(row_free);
    return table;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    g_array_unref(table->columns);
    g_ptr_array_unref(table->rows);
    g_ptr_array_unref(table->models);
    g_free(table);
}

void table_add_column(struct table *table, const char *title, enum column_role role)
{
    struct column column = {text_printable(title), role, false, false};
    g_array_append_val(table->columns, column);
}

int table_find_column(const struct table *table, const char *title)
{
    for (size_t i = 0; i < table->columns->len; i++)
        if (strcasecmp(table_column(table, i)->title, title) == 0)
            return i;
    return -1;
}

static struct row *row_new(const struct table *table)
{
    struct row *row = g_malloc0(sizeof *row + table->columns->len * sizeof *row->values);
    row->count = table->columns->len;
    return row;
}

struct row *table_add_row(struct table *table, unsigned depth)
{
    struct row *row = row_new(table);
    row->depth = depth;
    g_ptr_array_add(table->rows, row);
    return row;
}

struct row *table_model(struct table *table, size_t number)
{
    if (number >= table->models->len)
        g_ptr_array_set_size(table->models, number + 1);
    return table->models->pdata[number] = table->models->pdata[number] ?: row_new(table);
}

void table_limit(struct table *table, size_t count)
{
    for (size_t i = 0, seen = 0; count && i < table->rows->len; i++)
        if ((table->indents || !table_row(table, i)->depth) && seen++ == count)
            g_ptr_array_set_size(table->rows, i);
}

struct table *table_of_titles(const char *const *titles)
{
    struct table *table = table_new();
    for (size_t i = 0; titles[i]; i++)
        table_add_column(table, titles[i], i ? COLUMN_MAIN : COLUMN_KEY);
    return table;
}
