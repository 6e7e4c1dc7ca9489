#include "host/report/runtime_rows.h"

#include "host/query/parallel.h"
#include "host/report/columns.h"
#include "proto/format.h"

// `region` or `weights` may be NULL.
static void add_region(struct table *table, const struct query *query, uint32_t label,
                       const struct region *region, const uint64_t *weights, uint64_t total)
{
    struct value *values = table_add_row(table, 0)->values;
    *values++ = value_text(g_strdup(label ? profile_label(query->profile, label)->name : "[none]"));
    *values++ = value_of_ns(region ? region->elapsed_ns : VALUE_UNKNOWN);
    *values++ = value_of_ns(region ? region->imbalance_ns : VALUE_UNKNOWN);
    *values++ = value_number(VALUE_COUNT, region ? region->instances : VALUE_UNKNOWN);
    *columns_fill_metrics(values, query->profile, weights) =
        value_percent(weights ? weights[query_lead(query)] : 0, total);
}

struct table *runtime_rows_of_regions(const struct query *query)
{
    const struct dimension *by = dimension_find("region", NULL);
    struct table *table = table_of_titles((const char *[]){by->attributes[0].title, "Elapsed Time",
                                                           "Imbalance", METRIC_INSTANCES, NULL});
    columns_add_metrics(table, query, "");
    table_add_column(table, "Share", COLUMN_MAIN);
    columns_add_ratios(table, query->profile);
    g_autoptr(GArray) regions = parallel_regions(query);
    const struct region *all = (void *)regions->data;
    g_autofree const struct region **unlisted =
        g_new0(const struct region *, query->profile->labels->len);
    for (size_t i = 0; i < regions->len; i++)
        unlisted[all[i].label] = &all[i];
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    uint64_t total = query_total(query, query_lead(query));
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        uint32_t label = by->key(query->profile, &group->point);
        add_region(table, query, label, g_steal_pointer(&unlisted[label]), group->weights, total);
        columns_fill_ratios(table, query->profile, group);
    }
    // A brief one may have no sample.
    for (size_t i = 0; i < regions->len && !query->filter_count; i++)
        if (unlisted[all[i].label]) {
            add_region(table, query, all[i].label, &all[i], NULL, total);
            columns_fill_ratios(table, query->profile, NULL);
        }
    return table;
}

struct table *runtime_rows_of_computing_tasks(const struct query *query)
{
    const struct profile *profile = query->profile;
    const struct dimension *by = dimension_find("computing-task", NULL);
    struct table *table =
        table_of_titles((const char *[]){by->attributes[0].title, "Total Time", NULL});
    columns_add_metrics(table, query, "");
    table_add_column(table, "Share", COLUMN_MAIN);
    columns_add_details(table, by);
    int running = profile_find_metric(profile, METRIC_GPU_TIME),
        moving = profile_find_metric(profile, METRIC_TRANSFER_TIME);
    bool is_known = query_is_measured(profile, METRIC_GPU_TIME) && moving >= 0;
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    uint64_t total = query_total(query, query_lead(query));
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        struct row *row = table_add_row(table, 0);
        columns_fill(table, row, profile, by, &group->point);
        row->values[1] = value_of_ns(
            is_known ? (double)group->weights[running] + group->weights[moving] : VALUE_UNKNOWN);
        *columns_fill_metrics(row->values + 2, profile, group->weights) =
            value_percent(group->weights[query_lead(query)], total);
    }
    return table;
}
