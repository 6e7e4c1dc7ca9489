// Bottom-up, in VTune's layout: a row for each group, then each of its call stacks, innermost
// caller first. A stack's weight stands on its first row.
#include "host/query/tree.h"
#include "host/report/columns.h"
#include "host/report/hotspots.h"

struct layout {
    struct table *table;
    const struct report_request *request;
    const struct dimension *of_frames;
    int guessed;
};

static struct row *add_caller_row(const struct layout *layout, unsigned depth,
                                  const struct group *stack)
{
    struct row *row = table_add_row(layout->table, depth);
    size_t labels = layout->request->group_count;
    for (size_t i = 0; i < labels; i++)
        row->values[i] = value_borrow("");
    columns_fill_metrics(row->values + labels + 1, layout->request->query.profile,
                         stack ? stack->weights : NULL);
    columns_fill_longest(layout->table, row, layout->request->query.profile, stack);
    return row;
}

static void add_stack(const struct layout *layout, const struct group *stack, GArray *frames)
{
    const struct query *query = &layout->request->query;
    const struct dimension *dimension = layout->of_frames;
    query_path(query, stack->stack, dimension, frames);
    // The innermost frame is the group itself, unless that is a thread or the like.
    size_t first = 0, labels = layout->request->group_count;
    for (size_t i = 0; i < labels; i++)
        first |= layout->request->group_by[i] == dimension;
    if (first == frames->len)
        add_caller_row(layout, 1, stack)->values[labels] = value_borrow("[no caller]");
    for (size_t i = first; i < frames->len; i++) {
        uint32_t frame = g_array_index(frames, uint32_t, i);
        struct row *row = add_caller_row(layout, i - first + 1, i == first ? stack : NULL);
        columns_fill_frame(layout->table, row, labels, query->profile, dimension, frame);
        if (layout->guessed >= 0)
            row->values[layout->guessed] =
                value_number(VALUE_BOOL, profile_frame(query->profile, frame)->guessed);
    }
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    (void)error;
    const struct profile *profile = request->query.profile;
    const struct dimension *const *by = request->group_by;
    size_t count = request->group_count;
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    struct layout layout = {columns_new_table(by, count), request,
                            tree_split_dimensions(by, count, others, &(enum point_part){0}), -1};
    struct table *table = layout.table;
    table->is_tree = true;
    table_add_column(table, "Function Stack", COLUMN_KEY);
    columns_add_metrics(table, &request->query, "");
    columns_add_longest(table, profile, NULL);
    columns_add_details(table, layout.of_frames);
    layout.guessed = columns_add_guessed(table, profile);

    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GPtrArray) groups =
        query_groups_by_path(&request->query, by, count, layout.of_frames);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        columns_fill_metrics(columns_add_row(table, profile, by, count, &group->point) + 1, profile,
                             group->weights);
        columns_fill_longest(table, table_row(table, table->rows->len - 1), profile, group);
        for (size_t j = 0; j < group->parts->len; j++)
            add_stack(&layout, group->parts->pdata[j], frames);
    }
    return table;
}

const struct report report_callstacks = {
    .name = "callstacks",
    .description = "Each function's own time, split by the call stacks that led to it",
    .grouping = "function",
    .tabulate = tabulate,
};
