// The summary of cycles.
#include "host/report/latency.h"

#include "host/query/latency/latency.h"
#include "host/report/summary/sections.h"

enum {
    MAX_HISTOGRAMS = 2,
    BAR_WIDTH = 24,
};

static bool applies(const struct profile *profile)
{
    return profile_target(profile, 0)->facts->latency;
}

static void add_totals(struct outline *outline, const struct query *query)
{
    if (!applies(query->profile))
        return;
    g_autoptr(GPtrArray) loops = latency_select_loops(query), late = latency_select_late(query);
    size_t cycles = 0;
    for (size_t i = 0; i < loops->len; i++)
        for (size_t j = 0; j < ((struct loop *)loops->pdata[i])->cycles->len; j++)
            cycles += latency_admits_cycle(query, loops->pdata[i], j);
    outline_fact(outline, 1, "Cycles", "cycles", value_number(VALUE_COUNT, cycles));
    outline_note(outline, loops->len > 1 ? "of all the threads that cycle" : NULL);
    outline_fact(outline, 1, "Late Cycles", "late_cycles", value_number(VALUE_COUNT, late->len));
}

static void add_histogram(struct table *table, const struct query *query, const struct loop *loop)
{
    owned(loop_figures) figures = loop_figures_new(query, loop);
    g_autoptr(GArray) bins = loop_figures_histogram(figures);
    for (size_t i = 0; i < bins->len; i++) {
        const struct latency_bin *bin = &g_array_index(bins, struct latency_bin, i);
        struct value *values = table_add_row(table, 0)->values;
        *values++ = latency_thread_value(query->profile, loop->thread);
        *values++ = value_of_precise_ns(bin->limit_ns);
        *values++ =
            value_number(VALUE_COUNT, figures->wake_ups->len ? bin->wake_ups : VALUE_UNKNOWN);
        *values++ = value_number(VALUE_COUNT, bin->cycles);
        *values = value_text(g_strnfill(
            ceil(BAR_WIDTH * log1p(bin->cycles) / log1p(figures->lengths->len + 1)), '#'));
    }
}

static struct table *top_rows(struct table *table, size_t limit)
{
    table_limit(table, limit);
    for (size_t i = 0; i < table->columns->len; i++)
        table_column(table, i)->hidden = table_column(table, i)->role == COLUMN_DETAIL &&
                                         !g_str_equal(table_column(table, i)->title, "Jitter");
    return table;
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    if (!applies(query->profile))
        return;
    g_autoptr(GPtrArray) loops = latency_select_loops(query);
    if (!loops->len) {
        outline_table(outline, "Longest Scheduling Delays", "scheduling_delays",
                      latency_tabulate_delays(query, limit));
        return;
    }
    outline_table(outline, "Threads That Cycle", "latency",
                  top_rows(latency_tabulate_loops(query), limit));
    outline_note(outline,
                 query_filters_on(query, ~(POINT_THREAD | POINT_CYCLE)) ? "all code" : NULL);
    struct table *late = top_rows(latency_tabulate_late_cycles(query), limit);
    outline_table(outline, late->rows->len ? "Worst Cycles" : NULL, "worst_cycles", late);
    struct table *table = table_new();
    table_add_column(table, "Thread", COLUMN_KEY);
    table_add_column(table, "Up To", COLUMN_KEY);
    table_add_column(table, "Wake-ups", COLUMN_MAIN);
    table_add_column(table, "Cycles", COLUMN_MAIN);
    table_add_column(table, "Histogram", COLUMN_DETAIL);
    // Of a flight recorder's windows, only the worst.
    const struct profile_target *first =
        profile_target_of(query->profile, ((struct loop *)loops->pdata[0])->thread);
    bool has_others = false;
    for (size_t i = 0, count = 0; i < loops->len; i++) {
        const struct loop *loop = loops->pdata[i];
        bool is_elsewhere =
            profile_has_window(first) && profile_target_of(query->profile, loop->thread) != first;
        has_others |= is_elsewhere;
        if (!is_elsewhere && count++ < MAX_HISTOGRAMS)
            add_histogram(table, query, loop);
    }
    outline_table(outline, "Wake-up Latencies and Cycle Times", "latency_histogram", table);
    outline_note(outline, has_others ? "only the window of the first thread above" : NULL);
}

const struct section section_latency = {add_totals, add_tables, METRIC_WAIT_TIME, .is_first = true};
