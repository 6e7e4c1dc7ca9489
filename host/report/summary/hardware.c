// The summary of counters, their ratios, the CPU's frequency and temperature, and other series.
#include "host/analysis/events.h"
#include "host/query/journal.h"
#include "host/report/columns.h"
#include "host/report/hotspots.h"
#include "host/report/summary/sections.h"
#include "proto/format.h"

static void add_totals(struct outline *outline, const struct query *query)
{
    for (enum ratio_id id = 0; id < RATIO_COUNT; id++)
        if (profile_find_metric(query->profile, ratios[id].asked_with) >= 0 ||
            ratio_is_known(query->profile, id, false))
            outline_fact(outline, 1, ratios[id].title, ratios[id].key,
                         columns_ratio_value(id, ratio_of_query(query, id)));
    struct journal_range speed = journal_range(query, PB__JOURNAL__KIND__MEGAHERTZ),
                         heat = journal_range(query, PB__JOURNAL__KIND__CELSIUS);
    if (speed.count) {
        outline_fact(outline, 1, "Average CPU Frequency (MHz)", "mean_mhz",
                     value_number(VALUE_COUNT, speed.mean));
        outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
        outline_fact(outline, 1, "Lowest CPU Frequency (MHz)", "least_mhz",
                     value_number(VALUE_COUNT, speed.least));
        outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
    }
    if (heat.count) {
        outline_fact(outline, 1, "Highest Temperature (C)", "most_celsius",
                     value_number(VALUE_COUNT, heat.most));
        outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
    }
}

static int compare_titles(const void *a, const void *b)
{
    return value_compare((*(struct row *const *)a)->values, (*(struct row *const *)b)->values);
}

static void add_series(struct outline *outline, const struct query *query)
{
    owned(table) table =
        table_of_titles((const char *[]){"Series", "Mean", "Highest", "Lowest", NULL});
    g_autoptr(GArray) levels = journal_list_levels(query->profile);
    for (size_t i = 0; i < levels->len; i++) {
        const struct journal_level *level = &g_array_index(levels, struct journal_level, i);
        if (!level->label)
            continue;
        struct journal_range range = journal_series_range(query, level->label);
        struct value *values = table_add_row(table, 0)->values;
        values[0] = value_text(g_strdup(level->title));
        values[1] = value_number(
            VALUE_RATIO,
            range.count ? range.mean * journal_scale(query->profile, level->label) : VALUE_UNKNOWN);
        values[2] =
            columns_level_value(query->profile, level, range.count ? range.most : VALUE_UNKNOWN);
        values[3] =
            columns_level_value(query->profile, level, range.count ? range.least : VALUE_UNKNOWN);
    }
    if (!table->rows->len)
        return;
    g_ptr_array_sort(table->rows, compare_titles);
    outline_table(outline, "The Machine over Time", "series", g_steal_pointer(&table));
    outline_note(outline, query_explain_scope(query, SCOPE_THREADS) ?: "with sonde's own work");
}

static void add_core_types(struct outline *outline, const struct query *query, size_t limit)
{
    bool differ = false;
    for (size_t i = 0; i < query->profile->targets->len; i++)
        differ |= profile_target(query->profile, i)->facts->n_core_types;
    const char *titles[RATIO_COUNT + 2] = {query_lead_metric(query)->name};
    for (enum ratio_id id = 0; id < RATIO_COUNT; id++)
        titles[id + 1] = ratios[id].title;
    if (differ)
        outline_table(outline, "Core Types", "core_types",
                      hotspots_top(query, titles[0], "core-type", limit, titles));
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    const struct profile *profile = query->profile;
    owned(table) table = table_of_titles((const char *[]){"Event", "Count", "Time Measured", NULL});
    for (size_t i = 0; i < profile->metrics->len; i++) {
        const struct metric *metric = profile_metric(profile, i);
        if (!metric_is_counter(metric) || g_str_equal(metric->name, METRIC_PAGE_FAULTS))
            continue;
        bool is_known = !metric->unavailable && !(metric->is_unplaced && query_is_partial(query));
        struct value *values = table_add_row(table, 0)->values;
        values[0] = value_text(g_strdup(metric->name));
        values[1] = value_number(VALUE_COUNT, is_known ? query_total(query, i) : VALUE_UNKNOWN);
        values[2] =
            value_number(VALUE_PERCENT, is_known ? 100 - metric->missed_percent : VALUE_UNKNOWN);
    }
    if (table->rows->len)
        outline_table(outline, "Events", "events", g_steal_pointer(&table));
    add_core_types(outline, query, limit);
    add_series(outline, query);
    if (!query_is_measured(profile, EVENT_PAGE_FAULTS) || profile->labels->len <= 1)
        return;
    struct table *objects =
        hotspots_top(query, EVENT_PAGE_FAULTS, "memory-object", limit,
                     (const char *[]){EVENT_PAGE_FAULTS, "mem-loads", "Mapping", NULL});
    outline_table(outline, objects->rows->len ? "Top Memory Objects" : NULL, "top_memory_objects",
                  objects);
}

const struct section section_hardware = {add_totals, add_tables, .metric = NULL};
