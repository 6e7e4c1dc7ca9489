#include "host/report/format/table.h"

#include <strings.h>

#include "host/base/text.h"

static void column_clear(void *column)
{
    g_free(((struct column *)column)->title);
}

void row_free(void *data)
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
    row_free(table->rest);
    if (table->descendants.each)
        table->descendants.free(table->descendants.maker);
    g_clear_pointer(&table->sort_columns, g_array_unref);
    g_free(table);
}

void table_add_column(struct table *table, const char *title, enum column_role role)
{
    struct column column = {text_printable(title), role, false, false, false};
    g_array_append_val(table->columns, column);
}

void table_add_sum_column(struct table *table, const char *title)
{
    table_add_column(table, title, COLUMN_MAIN);
    table_column(table, table->columns->len - 1)->adds_up = true;
}

int table_find_column(const struct table *table, const char *title)
{
    for (size_t i = 0; i < table->columns->len; i++)
        if (strcasecmp(table_column(table, i)->title, title) == 0)
            return i;
    return -1;
}

struct row *row_new(const struct table *table)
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

struct limiter {
    row_visitor *visit;
    void *context;
    size_t seen, limit;
};

static void visit_within_limit(void *context, const struct row *row)
{
    struct limiter *limiter = context;
    if (limiter->seen++ < limiter->limit)
        limiter->visit(limiter->context, row);
}

size_t table_each_row(const struct table *table, row_visitor *visit, void *context)
{
    const struct descendants *below = &table->descendants;
    struct limiter limiter = {visit, context, 0, below->limit ?: SIZE_MAX};
    for (size_t i = 0; i < table->rows->len; i++) {
        visit_within_limit(&limiter, table_row(table, i));
        if (below->each)
            below->each(below->maker, table_row(table, i), visit_within_limit, &limiter);
    }
    return limiter.seen - MIN(limiter.seen, limiter.limit);
}

json_t *table_row_to_json(const struct table *table, const struct row *row)
{
    json_t *object = json_object();
    for (size_t i = 0; i < table->columns->len; i++)
        if (!table_column(table, i)->hidden)
            json_object_set_new(object, table_column(table, i)->title,
                                value_to_json(&row->values[i]));
    return object;
}

unsigned table_nesting(const struct table *table, const struct row *row)
{
    return table->indents ? row->depth : MIN(row->depth, 2);
}

struct row *table_model(struct table *table, size_t number)
{
    if (number >= table->models->len)
        g_ptr_array_set_size(table->models, number + 1);
    return table->models->pdata[number] = table->models->pdata[number] ?: row_new(table);
}

static void add_to_rest(struct table *table, const struct row *row)
{
    table->rest = table->rest ?: row_new(table);
    table->rest_count += table->indents || !row->depth;
    for (size_t i = 0; i < row->count && !table->is_tree; i++)
        if (table_column(table, i)->adds_up)
            table->rest->values[i] = value_number(
                row->values[i].kind, table->rest->values[i].number + row->values[i].number);
}

void table_limit(struct table *table, size_t count)
{
    if (count && table->indents)
        table->descendants.limit = count;
    size_t kept = 0;
    for (size_t seen = 0; count && kept < table->rows->len; kept++)
        if ((table->indents || !table_row(table, kept)->depth) && seen++ == count)
            break;
    for (size_t i = kept; count && i < table->rows->len; i++)
        add_to_rest(table, table_row(table, i));
    if (count)
        g_ptr_array_set_size(table->rows, kept);
}

static bool is_searched(const struct column *column, const char *text)
{
    return column->role == COLUMN_KEY || g_str_equal(column->title, "Module") ||
           (g_str_equal(column->title, "Function (Full)") && strchr(text, '('));
}

static bool has_text(const struct table *table, const struct row *row, const char *text)
{
    for (size_t i = 0; i < row->count; i++)
        if (row->values[i].text && is_searched(table_column(table, i), text) &&
            text_contains(row->values[i].text, text))
            return true;
    return false;
}

void table_search(struct table *table, const char *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->rows->len; i++) {
        struct row *row = table_row(table, i);
        if (!table->is_tree && !has_text(table, row, text)) {
            add_to_rest(table, row);
            continue;
        }
        table->rows->pdata[i] = table->rows->pdata[kept];
        table->rows->pdata[kept++] = row;
    }
    g_ptr_array_set_size(table->rows, kept);
}

struct table *table_of_titles(const char *const *titles)
{
    struct table *table = table_new();
    for (size_t i = 0; titles[i]; i++)
        table_add_column(table, titles[i], i ? COLUMN_MAIN : COLUMN_KEY);
    return table;
}
