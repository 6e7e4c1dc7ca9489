#include "host/report/hotspots.h"

#include "host/report/annotations.h"
#include "host/report/baseline.h"
#include "host/report/columns.h"
#include "host/report/listing.h"
#include "host/report/program_rows.h"
#include "host/report/resource_rows.h"
#include "host/report/runtime_rows.h"

struct table *hotspots_tabulate(const struct query *query, const struct dimension *const *by,
                                size_t count)
{
    const struct profile *profile = query->profile;
    struct table *table = columns_new_table(by, count);
    columns_add_metrics(table, query, "");
    table_add_sum_column(table, "Share");
    columns_add_ratios(table, profile);
    columns_add_longest(table, profile, NULL);
    for (size_t i = 0; i < count; i++)
        columns_add_details(table, by[i]);
    g_autoptr(GPtrArray) groups = query_groups(query, by, count);
    double total = columns_lead_total(query, groups);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        struct value *values = columns_add_row(table, profile, by, count, &group->point);
        *columns_fill_metrics(values, profile, group->weights) =
            value_percent(group->weights[query_lead(query)], total);
        columns_fill_ratios(table, profile, group);
        columns_fill_longest(table, table_row(table, i), profile, group);
    }
    return table;
}

void hotspots_show_only(struct table *table, const char *const *titles)
{
    for (size_t i = 1; i < table->columns->len; i++) {
        struct column *column = table_column(table, i);
        column->hidden = !g_strv_contains(titles, column->title);
        column->role = COLUMN_MAIN;
    }
}

struct table *hotspots_top(const struct query *query, const char *metric, const char *grouping,
                           size_t limit, const char *const *titles)
{
    struct query ranked = *query;
    ranked.metric = profile_find_metric(query->profile, metric) + 1;
    ranked.stack_mode = query->stack_mode ?: STACK_USER_ONLY;
    const struct dimension *by = dimension_find(grouping, NULL);
    struct table *table = hotspots_tabulate(&ranked, &by, 1);
    table->is_user_only = !query->stack_mode && by->part == POINT_FRAME;
    hotspots_show_only(table, titles);
    for (size_t i = table->rows->len; i-- > 0;) {
        const struct row *row = table_row(table, i);
        bool has_any = false;
        for (size_t j = 1; j <= query->profile->metrics->len; j++)
            has_any |= !table_column(table, j)->hidden && row->values[j].number > 0;
        if (!has_any || (by->part == POINT_TAGS && g_str_equal(row->values[0].text, "[none]")))
            g_ptr_array_remove_index(table->rows, i);
    }
    table_limit(table, limit);
    return table;
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    if (request->source_object)
        return listing_tabulate(request, error);
    if (request->baseline_count)
        return baseline_tabulate(request);
    const char *sole = request->group_count == 1 ? request->group_by[0]->name : "";
    if (g_str_equal(sole, "task"))
        return annotations_tabulate_tasks(&request->query);
    if (g_str_equal(sole, "region"))
        return runtime_rows_of_regions(&request->query);
    if (g_str_equal(sole, "computing-task"))
        return runtime_rows_of_computing_tasks(&request->query);
    if (g_str_equal(sole, "process-name"))
        return program_rows_by_name(&request->query);
    return resource_rows(&request->query, request->group_by, request->group_count)
               ?: hotspots_tabulate(&request->query, request->group_by, request->group_count);
}

const struct report report_hotspots = {
    .name = "hotspots",
    .description = "Each function's own time, or that of another grouping. With -source-object, a "
                   "function's lines or instructions.",
    .grouping = "function",
    .compares = true,
    .tabulate = tabulate,
};
