// gprof's call graph: an entry for each function, with its callers above and its callees below.
#include "host/base/text.h"
#include "host/query/call_graph.h"
#include "host/report/columns.h"
#include "host/report/request.h"

enum {
    INDEX,
    RELATION,
    NAME,
    SHARE,
    SELF,
    CHILDREN,
    NAME_INDEX,
};

struct entry_writer {
    struct table *table;
    const struct profile *profile;
    const struct metric *metric;
    const struct dimension *dimension;
    uint64_t total;
};

static void add_line(const struct entry_writer *writer, const struct graph_node *entry,
                     const char *relation, const struct graph_node *node, uint64_t self,
                     uint64_t total)
{
    const struct metric *metric = writer->metric;
    struct row *row = table_add_row(writer->table, node != entry || !g_str_equal(relation, "self"));
    row->values[INDEX] = value_number(VALUE_COUNT, entry->index + 1);
    row->values[RELATION] = value_text(g_strdup(relation));
    row->values[NAME] =
        value_text(dimension_label(writer->dimension, writer->profile, &node->point));
    row->values[SHARE] = value_percent(total, writer->total);
    row->values[SELF] = value_of_metric(metric, self);
    row->values[CHILDREN] = value_of_metric(metric, total - self);
    row->values[NAME_INDEX] = value_number(VALUE_COUNT, node->index + 1);
    columns_fill(writer->table, row, writer->profile, writer->dimension, &node->point);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    if (request->group_count != 1 || request->group_by[0]->part != POINT_FRAME) {
        error_usage(error,
                    "gprof-cc groups by one kind of code, such as function or module. To see "
                    "one thread or process, use -filter.");
        return NULL;
    }
    const struct profile *profile = request->query.profile;
    struct entry_writer writer = {table_new(), profile, query_lead_metric(&request->query),
                                  request->group_by[0],
                                  query_total(&request->query, query_lead(&request->query))};
    struct table *table = writer.table;
    table->is_tree = true;
    table_add_column(table, "Index", COLUMN_KEY);
    table_add_column(table, "Relation", COLUMN_KEY);
    table_add_column(table, writer.dimension->attributes[0].title, COLUMN_KEY);
    static const char *const suffixes[] = {":Total", ":Self", ":Children"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *title = g_strconcat(writer.metric->name, suffixes[i], NULL);
        table_add_column(table, title, COLUMN_MAIN);
    }
    table_add_column(table, "Entry", COLUMN_MAIN);
    columns_add_details(table, writer.dimension);

    g_autoptr(GPtrArray) nodes = call_graph_new(&request->query, writer.dimension);
    for (size_t i = 0; i < nodes->len; i++) {
        const struct graph_node *node = nodes->pdata[i];
        add_line(&writer, node, "self", node, node->self, node->total);
        for (size_t j = 0; j < node->callers->len; j++) {
            const struct call *call = node->callers->pdata[j];
            add_line(&writer, node, "caller", call->caller, call->self, call->total);
        }
        for (size_t j = 0; j < node->callees->len; j++) {
            const struct call *call = node->callees->pdata[j];
            add_line(&writer, node, "callee", call->callee, call->self, call->total);
        }
    }
    return table;
}

static void append_line(GString *out, const struct row *row, GHashTable *shown)
{
    const struct value *values = row->values;
    // A reader expects an entry for every index, so what -limit left out is not mentioned.
    if (!g_hash_table_contains(shown, GSIZE_TO_POINTER((size_t)values[NAME_INDEX].number)))
        return;
    g_autofree char *name = text_printable(values[NAME].text);
    g_autofree char *index = g_strdup_printf("[%.0f]", values[INDEX].number);
    g_autofree char *share = g_strdup_printf("%.1f", values[SHARE].number);
    g_string_append_printf(out, "%-7s %7s %12.3f %12.3f  %s%s [%.0f]\n", row->depth ? "" : index,
                           row->depth ? "" : share, values[SELF].number, values[CHILDREN].number,
                           row->depth ? "    " : "", name, values[NAME_INDEX].number);
}

// As `gprof2dot -f axe` reads it, which needs a space on the lines between entries.
static void write_text(GString *out, const struct table *table)
{
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < table->rows->len; i++)
        g_hash_table_add(shown,
                         GSIZE_TO_POINTER((size_t)table_row(table, i)->values[INDEX].number));
    g_string_append(out, "Index   % Total         Self     Children  Name\n"
                         "-----   -------         ----     --------  ----\n");
    g_autoptr(GString) index = g_string_new("Index   Function\n-----   --------\n");
    for (size_t first = 0, end; first < table->rows->len; first = end) {
        for (end = first + 1; end < table->rows->len && table_row(table, end)->depth;)
            end++;
        static const char *const order[] = {"caller", "self", "callee"};
        for (size_t i = 0; i < G_N_ELEMENTS(order); i++)
            for (size_t j = first; j < end; j++)
                if (g_str_equal(table_row(table, j)->values[RELATION].text, order[i]))
                    append_line(out, table_row(table, j), shown);
        g_string_append(out, " \n");
        g_autofree char *name = text_printable(table_row(table, first)->values[NAME].text);
        g_autofree char *number =
            g_strdup_printf("[%.0f]", table_row(table, first)->values[INDEX].number);
        g_string_append_printf(index, "%-7s %s\n", number, name);
    }
    g_string_append(out, index->str);
}

const struct report report_gprof_cc = {
    .name = "gprof-cc",
    .description =
        "Each function's total time with its callers and callees, as gprof lays them out",
    .grouping = "function",
    .tabulate = tabulate,
    .write_text = write_text,
};
