// The CPUs on which each thread, or other group, was seen.
#include "host/report/columns.h"
#include "host/report/hotspots.h"
#include "proto/format.h"

static int compare_cpus(const void *a, const void *b)
{
    return (int)(*(struct group *const *)a)->point.cpu -
           (int)(*(struct group *const *)b)->point.cpu;
}

// As in "0-3,6". Fills in that, their count, and the share of the busiest.
static void describe_cpus(struct value *values, GPtrArray *cpus, uint32_t metric)
{
    g_ptr_array_sort(cpus, compare_cpus);
    GString *list = g_string_new("");
    uint64_t total = 0, most = 0, count = 0;
    for (size_t i = 0; i < cpus->len; i++) {
        struct group *const *all = (struct group **)cpus->pdata;
        uint32_t cpu = all[i]->point.cpu;
        if (!cpu)
            continue;
        bool follows = count && all[i - 1]->point.cpu + 1 == cpu;
        bool is_followed = i + 1 < cpus->len && all[i + 1]->point.cpu == cpu + 1;
        if (!follows || !is_followed)
            g_string_append_printf(list, "%s%u", follows ? "-" : count ? "," : "", cpu - 1);
        total += all[i]->weights[metric];
        most = MAX(most, all[i]->weights[metric]);
        count++;
    }
    values[0] = value_text(g_string_free(list, false));
    values[1] = value_number(VALUE_COUNT, count ? (double)count : VALUE_UNKNOWN);
    values[2] = count ? value_percent(most, total) : value_number(VALUE_PERCENT, VALUE_UNKNOWN);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    const struct profile *profile = request->query.profile;
    const struct dimension *const *by = request->group_by;
    size_t count = request->group_count;
    struct table *table = columns_new_table(by, count);
    columns_add_metrics(table, &request->query, "");
    table_add_column(table, "CPUs Used", COLUMN_MAIN);
    table_add_column(table, "CPU Count", COLUMN_MAIN);
    table_add_column(table, "Busiest CPU Share", COLUMN_MAIN);
    for (size_t i = 0; i < count; i++)
        columns_add_details(table, by[i]);
    // Only these samples say which CPU they were on.
    int metric = MAX(profile_find_metric(profile, METRIC_CPU_TIME),
                     profile_find_metric(profile, METRIC_PAGE_FAULTS));
    g_autoptr(GPtrArray) groups =
        query_groups_split(&request->query, by, count, dimension_find("cpuid", error));
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        struct value *values = columns_add_row(table, profile, by, count, &group->point);
        describe_cpus(columns_fill_metrics(values, profile, group->weights), group->parts,
                      MAX(metric, 0));
    }
    return table;
}

const struct report report_affinity = {
    .name = "affinity",
    .description = "The CPUs on which each thread was sampled",
    .grouping = "thread",
    .tabulate = tabulate,
};
