// A row for each stretch of time, and within it for each group that had any weight.
#include "host/query/journal.h"
#include "host/report/columns.h"
#include "host/report/request.h"

enum {
    DEFAULT_BINS = 30
};

static int compare_bins(const void *a, const void *b)
{
    const struct group *first = *(struct group *const *)a, *second = *(struct group *const *)b;
    return (first->point.bin > second->point.bin) - (first->point.bin < second->point.bin);
}

static struct value *add_row(struct table *table, const struct query *query, uint32_t bin)
{
    struct value *values = table_add_row(table, 0)->values;
    values[0] = value_number(VALUE_SECONDS, (query->begin_ns + bin * query->bin_ns) / 1e9);
    values[1] = value_number(VALUE_SECONDS, (query->begin_ns + (bin + 1) * query->bin_ns) / 1e9);
    return values + 2;
}

static struct value *fill_row(struct value *values, const struct report_request *request,
                              const struct group *group)
{
    const struct profile *profile = request->query.profile;
    for (size_t i = 0; i < request->group_count; i++)
        *values++ = value_text(dimension_label(request->group_by[i], profile, &group->point));
    return columns_fill_metrics(values, profile, group ? group->weights : NULL);
}

static void fill_levels(struct value *values, const struct profile *profile, const GArray *kinds,
                        const GPtrArray *levels, uint32_t bin)
{
    for (size_t i = 0; i < levels->len; i++)
        if (levels->pdata[i])
            *values++ = columns_level_value(profile, &g_array_index(kinds, struct journal_level, i),
                                            ((uint64_t *)levels->pdata[i])[bin]);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    (void)error;
    struct query query = request->query;
    const struct profile *profile = query.profile;
    struct table *table = table_new();
    table_add_column(table, "Start Time", COLUMN_KEY);
    table_add_column(table, "End Time", COLUMN_KEY);
    g_autoptr(GPtrArray) by = g_ptr_array_new();
    g_ptr_array_add(by, (void *)&dimension_bin);
    for (size_t i = 0; i < request->group_count; i++) {
        table_add_column(table, request->group_by[i]->attributes[0].title, COLUMN_KEY);
        g_ptr_array_add(by, (void *)request->group_by[i]);
    }
    columns_add_metrics(table, &query, "");

    int64_t end_ns = MIN(query.end_ns ?: INT64_MAX, profile_end_ns(profile) + 1);
    uint32_t bin_count = request->bin_count ?: DEFAULT_BINS;
    query.bin_ns = MAX(1, (end_ns - query.begin_ns + bin_count - 1) / bin_count);
    g_autoptr(GPtrArray) levels = g_ptr_array_new_with_free_func(g_free);
    bool has_levels = false;
    g_autoptr(GArray) kinds = journal_list_levels(profile);
    for (size_t i = 0; i < kinds->len && !request->group_count; i++) {
        const struct journal_level *kind = &g_array_index(kinds, struct journal_level, i);
        g_ptr_array_add(levels, journal_levels(&query, kind, bin_count));
        if (levels->pdata[i])
            table_add_column(table, kind->title, COLUMN_KEY);
        has_levels |= levels->pdata[i] != NULL;
    }
    g_autoptr(GPtrArray) groups =
        query_groups(&query, (const struct dimension **)by->pdata, by->len);
    g_ptr_array_sort(groups, compare_bins);
    size_t next = 0;
    for (uint32_t bin = 0; bin < bin_count && (groups->len || (has_levels && !query.filter_count));
         bin++) {
        size_t first = next;
        for (; next < groups->len && ((struct group *)groups->pdata[next])->point.bin == bin;
             next++)
            fill_levels(fill_row(add_row(table, &query, bin), request, groups->pdata[next]),
                        profile, kinds, levels, bin);
        if (first == next && !request->group_count)
            fill_levels(fill_row(add_row(table, &query, bin), request, NULL), profile, kinds,
                        levels, bin);
    }
    return table;
}

const struct report report_timeline = {
    .name = "timeline",
    .description = "The weight in each stretch of time, split by any grouping",
    .tabulate = tabulate,
};
