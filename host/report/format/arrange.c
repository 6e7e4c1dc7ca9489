#include "host/report/format/arrange.h"

#include "host/base/choice.h"

static char **split_names(char *const *texts)
{
    g_autofree char *joined = g_strjoinv(",", (char **)texts);
    char **names = g_strsplit(joined, ",", -1);
    for (char **name = names; *name; name++)
        g_strstrip(*name);
    return names;
}

static bool refuse_column(const struct table *table, const char *name, GError **error)
{
    g_autofree const char **titles = g_new0(const char *, table->columns->len + 1);
    for (size_t i = 0; i < table->columns->len; i++)
        titles[i] = table_column(table, i)->title;
    choice_find("column", name, titles, error);
    return false;
}

bool arrange_columns(struct table *table, char *const *texts, GError **error)
{
    g_auto(GStrv) names = split_names(texts);
    for (size_t i = 0; *names && i < table->columns->len; i++)
        table_column(table, i)->hidden = table_column(table, i)->role != COLUMN_KEY;
    for (char **name = names; *name; name++) {
        bool found = false;
        for (size_t i = 0; **name && i < table->columns->len; i++) {
            struct column *column = table_column(table, i);
            if (!strcasestr(column->title, *name))
                continue;
            column->hidden = false;
            column->role = MIN(column->role, COLUMN_MAIN);
            found = true;
        }
        if (!found)
            return refuse_column(table, *name, error);
    }
    return true;
}

static int compare_rows(const struct table *table, const struct row *a, const struct row *b)
{
    int sign = 0;
    for (size_t i = 0; i < table->sort_columns->len && !sign; i++) {
        int column = g_array_index(table->sort_columns, int, i);
        sign = value_compare(&a->values[column], &b->values[column]);
    }
    return table->sorts_descending ? -sign : sign;
}

static int compare_by_number(const void *a, const void *b, void *table)
{
    return compare_rows(table, table_row(table, *(const size_t *)a),
                        table_row(table, *(const size_t *)b));
}

static int compare_by_address(const void *a, const void *b, void *table)
{
    return compare_rows(table, *(struct row *const *)a, *(struct row *const *)b);
}

void arrange_siblings(const struct table *table, void **items, size_t count,
                      void (*fill)(void *context, struct row *row, const void *item), void *context)
{
    if (!table->sort_columns || count < 2)
        return;
    g_autoptr(GPtrArray) rows = g_ptr_array_new_full(count, row_free);
    for (size_t i = 0; i < count; i++) {
        struct row *row = row_new(table);
        fill(context, row, row->item = items[i]);
        g_ptr_array_add(rows, row);
    }
    g_ptr_array_sort_with_data(rows, compare_by_address, (void *)table);
    for (size_t i = 0; i < count; i++)
        items[i] = (void *)((struct row *)rows->pdata[i])->item;
}

// Pushes the rows between `first` and `end` that have the depth of the first, so that they pop in
// order.
static void push_siblings(const struct table *table, const size_t *ends, size_t first, size_t end,
                          GArray *pending)
{
    g_autoptr(GArray) siblings = g_array_new(false, false, sizeof(size_t));
    for (size_t i = first; i < end; i = ends[i])
        g_array_append_val(siblings, i);
    g_array_sort_with_data(siblings, compare_by_number, (void *)table);
    for (size_t i = siblings->len; i-- > 0;)
        g_array_append_val(pending, g_array_index(siblings, size_t, i));
}

static void sort(struct table *table)
{
    size_t count = table->rows->len;
    g_autofree size_t *ends = g_new(size_t, count); // of each row's descendants
    for (size_t i = count; i-- > 0;)
        for (ends[i] = i + 1;
             ends[i] < count && table_row(table, ends[i])->depth > table_row(table, i)->depth;)
            ends[i] = ends[ends[i]];
    g_autofree void **sorted = g_new(void *, count);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(size_t));
    push_siblings(table, ends, 0, count, pending);
    for (size_t done = 0; pending->len; done++) {
        size_t row = g_array_index(pending, size_t, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
        sorted[done] = table_row(table, row);
        push_siblings(table, ends, row + 1, ends[row], pending);
    }
    if (count)
        memcpy(table->rows->pdata, sorted, count * sizeof *sorted);
}

bool arrange_rows(struct table *table, char *const *texts, bool descending, GError **error)
{
    g_auto(GStrv) names = split_names(texts);
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(int));
    for (char **name = names; *name; name++) {
        int column = table_find_column(table, *name);
        for (size_t i = 0; column < 0 && **name && i < table->columns->len; i++)
            column = strcasestr(table_column(table, i)->title, *name) ? (int)i : -1;
        if (column < 0)
            return refuse_column(table, *name, error);
        g_array_append_val(columns, column);
    }
    if (!columns->len)
        return true;
    g_clear_pointer(&table->sort_columns, g_array_unref);
    table->sort_columns = g_steal_pointer(&columns);
    table->sorts_descending = descending;
    sort(table);
    return true;
}
