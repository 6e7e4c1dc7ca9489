// The summary of the whole machine: programs, interrupts, and who waits for what.
#include "host/report/hotspots.h"
#include "host/report/program_rows.h"
#include "host/report/summary/sections.h"

static void add_totals(struct outline *outline, const struct query *query)
{
    section_add_total(outline, query, METRIC_RUN_DELAY, "run_queue_delay_s");
    section_add_total(outline, query, METRIC_UNINTERRUPTIBLE_TIME, "uninterruptible_s");
}

// By thread and, with `by_function`, by the innermost function. The titles begin with a metric's.
static void add_threads(struct outline *outline, const struct query *query, const char *label,
                        const char *key, bool by_function, size_t limit, const char *const *titles)
{
    struct query ranked = *query;
    ranked.metric = profile_find_metric(query->profile, *titles) + 1;
    if (!query_is_measured(query->profile, *titles) || !query_total(&ranked, query_lead(&ranked)))
        return;
    const struct dimension *by[] = {dimension_find("thread", NULL), DIMENSION_FUNCTION};
    struct table *table = hotspots_tabulate(&ranked, by, 1 + by_function);
    hotspots_show_only(table, titles);
    while (!table_row(table, table->rows->len - 1)
                ->values[1 + by_function + query_lead(&ranked)]
                .number)
        g_ptr_array_remove_index(table->rows, table->rows->len - 1);
    table_limit(table, limit);
    outline_table(outline, label, key, table);
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    struct table *programs = program_rows_by_name(query);
    hotspots_show_only(programs, (const char *[]){METRIC_CPU_TIME, "Process Count", "Starts",
                                                  METRIC_STARTUP_TIME, METRIC_STORAGE_READ_BYTES,
                                                  METRIC_STORAGE_WRITE_BYTES, NULL});
    table_limit(programs, limit);
    outline_table(outline, "Top Programs", "top_programs", programs);
    limit = (limit + 1) / 2;
    add_threads(outline, query, "Who Waits for a CPU", "top_run_queue_delays", false, limit,
                (const char *[]){METRIC_RUN_DELAY, "Longest Delay", METRIC_CPU_TIME, NULL});
    add_threads(outline, query, "Who Waits in the Kernel", "top_uninterruptible", true, limit,
                (const char *[]){METRIC_UNINTERRUPTIBLE_TIME, "Function",
                                 "Longest Uninterruptible Wait", NULL});
    add_threads(outline, query, "Who Writes to Storage", "top_storage_writers", false, limit,
                (const char *[]){METRIC_STORAGE_WRITE_BYTES, NULL});
    add_threads(outline, query, "Who Reads from Storage", "top_storage_readers", false, limit,
                (const char *[]){METRIC_STORAGE_READ_BYTES, NULL});
    add_threads(outline, query, "Who Wakes an Idle CPU", "top_idle_wakers", false, limit,
                (const char *[]){METRIC_IDLE_WAKEUPS, NULL});
}

static void add_interrupt_totals(struct outline *outline, const struct query *query)
{
    section_add_total(outline, query, METRIC_INTERRUPT_TIME, "interrupt_s");
    section_add_total(outline, query, METRIC_INTERRUPT_COUNT, "interrupt_count");
}

static void add_interrupts(struct outline *outline, const struct query *query, size_t limit)
{
    section_add_resources(outline, query, "interrupt", "Top Interrupts", "top_interrupts", limit);
}

const struct section section_system = {add_totals, add_tables, METRIC_RUN_DELAY, true};
const struct section section_interrupts = {add_interrupt_totals, add_interrupts,
                                           METRIC_INTERRUPT_COUNT, true};
