// The call tree, from the outermost callers down.
#include "host/query/tree.h"
#include "host/report/columns.h"
#include "host/report/program_rows.h"

static struct table *tabulate(const struct report_request *request, GError **error)
{
    (void)error;
    const struct profile *profile = request->query.profile;
    if (request->group_count == 1 && g_str_equal(request->group_by[0]->name, "process-tree"))
        return program_rows_as_tree(&request->query);
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    const struct dimension *of_frames = tree_split_dimensions(
        request->group_by, request->group_count, others, &(enum point_part){0});
    struct table *table = table_new();
    table->is_tree = table->indents = true;
    table_add_column(table, "Function Stack", COLUMN_KEY);
    columns_add_metrics(table, &request->query, ":Total");
    columns_add_metrics(table, &request->query, ":Self");
    columns_add_details(table, of_frames);
    int guessed = columns_add_guessed(table, profile);

    owned(tree) tree =
        tree_new(&request->query, request->group_by, request->group_count, TREE_TOP_DOWN);
    g_autoptr(GPtrArray) nodes = tree_list(tree, false);
    for (size_t i = 0; i < nodes->len; i++) {
        const struct tree_node *root = nodes->pdata[0], *node = nodes->pdata[i];
        struct row *row = table_add_row(table, node->depth);
        if (node->dimension == of_frames)
            columns_fill_frame(table, row, 0, profile, of_frames, node->point.frame);
        else if (node->dimension)
            row->values[0] = value_text(node->dimension->attributes[0].text(profile, &node->point));
        else
            row->values[0] = value_borrow("Total");
        struct value *values = row->values + 1;
        for (size_t j = 0; j < profile->metrics->len; j++)
            *values++ = value_percent(node->total[j], profile_metric(profile, j)->unavailable
                                                          ? VALUE_UNKNOWN
                                                          : root->total[j]);
        columns_fill_metrics(values, profile, node->self);
        if (guessed >= 0)
            row->values[guessed] = value_number(VALUE_BOOL, node->guessed);
    }
    return table;
}

const struct report report_top_down = {
    .name = "top-down",
    .description =
        "The call tree from the outermost callers, with each node's total share and own time",
    .grouping = "function",
    .tabulate = tabulate,
};
