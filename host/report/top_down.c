// The call tree, from the outermost callers down.
#include "host/query/tree.h"
#include "host/query/unsized.h"
#include "host/report/columns.h"
#include "host/report/format/arrange.h"
#include "host/report/program_rows.h"

struct layout {
    struct table *table;
    struct tree *tree;
    int guessed;
    row_visitor *visit;
    void *context;
};

static void layout_free(void *layout)
{
    tree_free(((struct layout *)layout)->tree);
    g_free(layout);
}

static void fill_row(void *context, struct row *row, const void *item)
{
    const struct layout *layout = context;
    const struct tree *tree = layout->tree;
    const struct profile *profile = tree->query.profile;
    const struct tree_node *node = item;
    row->depth = node->depth;
    if (node->dimension == tree->of_frames)
        columns_fill_frame(layout->table, row, 0, profile, tree->of_frames, node->point.frame);
    else if (node->dimension)
        row->values[0] = value_text(node->dimension->attributes[0].text(profile, &node->point));
    else
        row->values[0] = value_borrow("Total");
    struct value *values = row->values + 1;
    for (size_t i = 0; i < profile->metrics->len; i++)
        *values++ =
            value_percent(node->total[i], profile_metric(profile, i)->unavailable ||
                                                  unsized_spoils(profile, tree->root->total, i)
                                              ? VALUE_UNKNOWN
                                              : tree->root->total[i]);
    columns_fill_metrics(values, profile, node->self);
    if (layout->guessed >= 0)
        row->values[layout->guessed] = value_number(VALUE_BOOL, node->guessed);
}

static bool visit_node(void *context, const struct tree_node *node)
{
    struct layout *layout = context;
    if (!node->parent)
        return true;
    struct row *row = row_new(layout->table);
    fill_row(layout, row, node);
    layout->visit(layout->context, row);
    row_free(row);
    return true;
}

static void order_nodes(void *layout, struct tree_node **siblings, size_t count)
{
    arrange_siblings(((struct layout *)layout)->table, (void **)siblings, count, fill_row, layout);
}

static void each_node(void *maker, const struct row *root, row_visitor *visit, void *context)
{
    (void)root;
    struct layout *layout = maker;
    layout->visit = visit;
    layout->context = context;
    tree_walk(layout->tree, (struct tree_visitor){visit_node, order_nodes, layout});
}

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

    struct layout *layout = g_new0(struct layout, 1);
    layout->table = table;
    layout->guessed = columns_add_guessed(table, profile);
    layout->tree =
        tree_new(&request->query, request->group_by, request->group_count, TREE_TOP_DOWN);
    table->descendants = (struct descendants){each_node, layout, .free = layout_free};
    if (layout->tree->root)
        fill_row(layout, table_add_row(table, 0), layout->tree->root);
    return table;
}

const struct report report_top_down = {
    .name = "top-down",
    .description =
        "The call tree from the outermost callers, with each node's total share and own time",
    .grouping = "function",
    .tabulate = tabulate,
};
