#include "host/report/resource_rows.h"

#include "host/report/columns.h"

#define IO_METRICS METRIC_READ_BYTES, METRIC_WRITE_BYTES, METRIC_IO_TIME, METRIC_IO_OPERATIONS

enum {
    MAX_METRICS = 9
};

// The first of `ranking` that was measured ranks the rows.
static const struct resource {
    const char *grouping, *metrics[MAX_METRICS + 1], *ranking[2];
} resources[] = {
    {"file", {IO_METRICS, METRIC_UNCACHED_BYTES}, {METRIC_IO_TIME}},
    {"operation", {IO_METRICS, METRIC_UNCACHED_BYTES}, {METRIC_IO_TIME}},
    {"device",
     {IO_METRICS, METRIC_OF_DEVICE METRIC_WRITE_BYTES, METRIC_OF_DEVICE METRIC_READ_BYTES,
      METRIC_UNCACHED_BYTES, METRIC_OF_DEVICE METRIC_IO_TIME,
      METRIC_OF_DEVICE METRIC_IO_OPERATIONS},
     {METRIC_IO_TIME}},
    {"interrupt",
     {METRIC_INTERRUPT_TIME, METRIC_INTERRUPT_COUNT, METRIC_IDLE_INTERRUPTS},
     {METRIC_INTERRUPT_TIME, METRIC_INTERRUPT_COUNT}},
};

static const struct resource *find_resource(const struct dimension *const *by, size_t count,
                                            const struct dimension **dimension)
{
    for (const struct resource *at = resources; at < resources + G_N_ELEMENTS(resources); at++)
        for (size_t i = 0; i < count; i++)
            if (g_str_equal((*dimension = by[i])->name, at->grouping))
                return at;
    return NULL;
}

// Returns their number.
static size_t list_metrics(const struct profile *profile, const struct resource *resource,
                           uint32_t *metrics)
{
    size_t count = 0;
    for (const char *const *name = resource->metrics; *name; name++)
        if (profile_find_metric(profile, *name) >= 0)
            metrics[count++] = profile_find_metric(profile, *name);
    return count;
}

// /proc counts some interrupts that no tracepoint times.
static void fill_metrics(struct value *values, const struct profile *profile,
                         const struct group *group, const uint32_t *metrics, size_t count)
{
    bool is_untimed = g_str_equal(profile_metric(profile, *metrics)->name, METRIC_INTERRUPT_TIME) &&
                      !group->weights[*metrics];
    for (size_t i = 0; i < count; i++) {
        const struct metric *metric = profile_metric(profile, metrics[i]);
        bool is_known = !is_untimed || g_str_equal(metric->name, METRIC_INTERRUPT_COUNT);
        values[i] = is_known ? columns_metric_value(profile, group->weights, metrics[i])
                             : value_of_metric(metric, VALUE_UNKNOWN);
    }
}

struct table *resource_rows(const struct query *query, const struct dimension *const *by,
                            size_t count)
{
    const struct profile *profile = query->profile;
    const struct dimension *dimension = NULL;
    const struct resource *resource = find_resource(by, count, &dimension);
    uint32_t metrics[MAX_METRICS];
    size_t metric_count = resource ? list_metrics(profile, resource, metrics) : 0;
    if (!metric_count)
        return NULL;
    struct query ranked = *query;
    for (size_t i = 0; i < 2 && resource->ranking[i] && !ranked.metric; i++)
        if (query_is_measured(profile, resource->ranking[i]))
            ranked.metric = profile_find_metric(profile, resource->ranking[i]) + 1;
    struct table *table = columns_new_table(by, count);
    for (size_t i = 0; i < metric_count; i++) {
        columns_add_metric(table, &ranked, metrics[i], "");
        table_column(table, count + i)->role = i < 5 ? COLUMN_MAIN : COLUMN_DETAIL;
    }
    table_add_sum_column(table, "Share");
    columns_add_longest(table, profile, *resource->ranking);
    for (size_t i = 0; i < count; i++)
        columns_add_details(table, by[i]);
    g_autoptr(GPtrArray) groups = query_groups(&ranked, by, count);
    double total = columns_lead_total(&ranked, groups);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        bool has_any = false;
        for (size_t j = 0; j < metric_count; j++)
            has_any |= group->weights[metrics[j]] != 0;
        // What a disk counts is of no file, but a pipe's operations are on no device.
        if (!has_any ||
            (!dimension->key(profile, &group->point) && !g_str_equal(dimension->name, "device")))
            continue;
        struct value *values = columns_add_row(table, profile, by, count, &group->point);
        fill_metrics(values, profile, group, metrics, metric_count);
        values[metric_count] = value_percent(group->weights[query_lead(&ranked)], total);
        columns_fill_longest(table, table_row(table, table->rows->len - 1), profile, group);
    }
    return table;
}
