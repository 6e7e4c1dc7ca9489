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

struct order {
    const struct table *table;
    GArray *columns;
    int sign;
};

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct order *order = context;
    const struct row *first = table_row(order->table, *(const size_t *)a),
                     *second = table_row(order->table, *(const size_t *)b);
    int sign = 0;
    for (size_t i = 0; i < order->columns->len && !sign; i++) {
        int column = g_array_index(order->columns, int, i);
        sign = value_compare(&first->values[column], &second->values[column]);
    }
    return sign * order->sign;
}

// Pushes the rows between `first` and `end` that have the depth of the first, so that they pop in
// order.
static void push_siblings(const struct order *order, const size_t *ends, size_t first, size_t end,
                          GArray *pending)
{
    g_autoptr(GArray) siblings = g_array_new(false, false, sizeof(size_t));
    for (size_t i = first; i < end; i = ends[i])
        g_array_append_val(siblings, i);
    g_array_sort_with_data(siblings, compare_rows, (void *)order);
    for (size_t i = siblings->len; i-- > 0;)
        g_array_append_val(pending, g_array_index(siblings, size_t, i));
}

static void sort(struct table *table, const struct order *order)
{
    size_t count = table->rows->len;
    g_autofree size_t *ends = g_new(size_t, count); // of each row's descendants
    for (size_t i = count; i-- > 0;)
        for (ends[i] = i + 1;
             ends[i] < count && table_row(table, ends[i])->depth > table_row(table, i)->depth;)
            ends[i] = ends[ends[i]];
    g_autofree void **sorted = g_new(void *, count);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(size_t));
    push_siblings(order, ends, 0, count, pending);
    for (size_t done = 0; pending->len; done++) {
        size_t row = g_array_index(pending, size_t, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
        sorted[done] = table_row(table, row);
        push_siblings(order, ends, row + 1, ends[row], pending);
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
    if (columns->len)
        sort(table, &(struct order){table, columns, descending ? -1 : 1});
    return true;
}
