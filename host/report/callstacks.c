// Bottom-up, in VTune's layout: a row for each group, then each of its call stacks, innermost
// caller first. A stack's weight stands on its first row.
#include "host/query/tree.h"
#include "host/report/columns.h"
#include "host/report/format/arrange.h"
#include "host/report/hotspots.h"

struct layout {
    struct table *table;
    struct query query;
    const struct dimension *of_frames;
    size_t label_count;
    size_t first_frame; // 1 if the innermost is the group itself, and not a thread or the like
    int guessed;
    GPtrArray *groups;
    GPtrArray *caller_rows; // by frame: the row that has no weight, or NULL until it is needed
    GArray *frames;
};

static void layout_free(void *data)
{
    struct layout *layout = data;
    g_ptr_array_unref(layout->groups);
    g_ptr_array_unref(layout->caller_rows);
    g_array_unref(layout->frames);
    g_free(layout);
}

// For one of the layout's frames. `stack` is NULL unless this is its first row.
static void fill_caller(const struct layout *layout, struct row *row, size_t index,
                        const struct group *stack)
{
    const struct profile *profile = layout->query.profile;
    size_t labels = layout->label_count;
    for (size_t i = 0; i < labels; i++)
        row->values[i] = value_borrow("");
    columns_fill_metrics(row->values + labels + 1, profile, stack ? stack->weights : NULL);
    columns_fill_longest(layout->table, row, profile, stack);
    if (index == layout->frames->len) {
        row->values[labels] = value_borrow("[no caller]");
        return;
    }
    uint32_t frame = g_array_index(layout->frames, uint32_t, index);
    columns_fill_frame(layout->table, row, labels, profile, layout->of_frames, frame);
    if (layout->guessed >= 0)
        row->values[layout->guessed] =
            value_number(VALUE_BOOL, profile_frame(profile, frame)->guessed);
}

// Also sets the layout's frames to the stack's.
static void fill_first_row(void *context, struct row *row, const void *item)
{
    const struct layout *layout = context;
    const struct group *stack = item;
    query_path(&layout->query, stack->stack, layout->of_frames, layout->frames);
    row->depth = 1;
    fill_caller(layout, row, layout->first_frame, stack);
}

static const struct row *later_row(const struct layout *layout, size_t index)
{
    uint32_t frame = g_array_index(layout->frames, uint32_t, index);
    struct row *row = layout->caller_rows->pdata[frame];
    if (!row) {
        row = layout->caller_rows->pdata[frame] = row_new(layout->table);
        row->likeness = frame + 1;
        fill_caller(layout, row, index, NULL);
    }
    row->depth = index - layout->first_frame + 1;
    return row;
}

static void each_caller(void *maker, const struct row *top, row_visitor *visit, void *context)
{
    struct layout *layout = maker;
    GPtrArray *stacks = ((const struct group *)top->item)->parts;
    arrange_siblings(layout->table, stacks->pdata, stacks->len, fill_first_row, layout);
    for (size_t i = 0; i < stacks->len; i++) {
        struct row *first = row_new(layout->table);
        fill_first_row(layout, first, stacks->pdata[i]);
        visit(context, first);
        row_free(first);
        for (size_t j = layout->first_frame + 1; j < layout->frames->len; j++)
            visit(context, later_row(layout, j));
    }
}

static void drop_weightless(GPtrArray *groups, const struct query *query)
{
    for (size_t i = groups->len; i-- > 0;)
        if (columns_is_zero(query->profile, ((struct group *)groups->pdata[i])->weights,
                            query_lead(query)))
            g_ptr_array_remove_index(groups, i);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    (void)error;
    const struct profile *profile = request->query.profile;
    const struct dimension *const *by = request->group_by;
    size_t count = request->group_count;
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    struct table *table = columns_new_table(by, count);
    struct layout *layout = g_new(struct layout, 1);
    *layout = (struct layout){table,
                              request->query,
                              tree_split_dimensions(by, count, others, &(enum point_part){0}),
                              count,
                              .caller_rows = g_ptr_array_new_with_free_func(row_free),
                              .frames = g_array_new(false, false, sizeof(uint32_t))};
    layout->first_frame = others->len < count;
    g_ptr_array_set_size(layout->caller_rows, profile->frames->len);
    table->descendants = (struct descendants){each_caller, layout, .free = layout_free};
    table->is_tree = true;
    table_add_column(table, "Function Stack", COLUMN_KEY);
    columns_add_metrics(table, &request->query, "");
    columns_add_longest(table, profile, NULL);
    columns_add_details(table, layout->of_frames);
    layout->guessed = columns_add_guessed(table, profile);

    layout->groups = query_groups_by_path(&request->query, by, count, layout->of_frames);
    if (request->query.metric)
        drop_weightless(layout->groups, &request->query);
    for (size_t i = 0; i < layout->groups->len; i++) {
        const struct group *group = layout->groups->pdata[i];
        if (request->query.metric)
            drop_weightless(group->parts, &request->query);
        columns_fill_metrics(columns_add_row(table, profile, by, count, &group->point) + 1, profile,
                             group->weights);
        struct row *row = table_row(table, table->rows->len - 1);
        columns_fill_longest(table, row, profile, group);
        row->item = group;
    }
    return table;
}

const struct report report_callstacks = {
    .name = "callstacks",
    .description = "Each function's own time, split by the call stacks that led to it",
    .grouping = "function",
    .tabulate = tabulate,
};
