// The summary of waits, and of how well the CPUs were used.
#include "host/query/activity.h"
#include "host/query/concurrency.h"
#include "host/query/select/triggers.h"
#include "host/report/hotspots.h"
#include "host/report/summary/sections.h"
#include "proto/format.h"

enum {
    MAX_HISTOGRAM_ROWS = 17,
    BAR_WIDTH = 30,
};

static void add_totals(struct outline *outline, const struct query *query)
{
    const struct profile *profile = query->profile;
    section_add_total(outline, query, METRIC_WAIT_TIME, "wait_s");
    section_add_total(outline, query, METRIC_WAIT_COUNT, "wait_count");
    section_add_total(outline, query, METRIC_PREEMPTED_TIME, "preempted_s");
    section_add_total(outline, query, METRIC_SPIN_TIME, "spin_s");
    double useful_ns = activity_cpu_ns(query) - query_named_total(query, METRIC_SPIN_TIME);
    outline_fact(outline, 1, "Effective CPU Utilization", "effective_utilization_percent",
                 value_number(VALUE_PERCENT,
                              activity_cpu_use(query, useful_ns < 0 ? 0 : useful_ns).percent));
    g_autofree struct concurrency *busy =
        profile->targets->len == 1 ? concurrency_of(query, profile_target(profile, 0)) : NULL;
    outline_fact(outline, 1, busy ? "Oversubscribed Time" : NULL, "oversubscribed_s",
                 value_number(VALUE_SECONDS, busy ? busy->oversubscribed_ns / 1e9 : VALUE_UNKNOWN));
}

static void add_histogram(struct table *table, const struct concurrency *busy, const char *name)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < busy->count; i++)
        total_ns += busy->busy_ns[i];
    // Zero has a row of its own, and the other counts share rows on a large machine.
    size_t step = (busy->count + MAX_HISTOGRAM_ROWS - 3) / (MAX_HISTOGRAM_ROWS - 1);
    for (size_t first = 0, end; first < busy->count; first = end) {
        end = MIN(first + (first ? step : 1), busy->count);
        uint64_t time_ns = 0;
        for (size_t i = first; i < end; i++)
            time_ns += busy->busy_ns[i];
        struct value *values = table_add_row(table, 0)->values;
        if (name)
            *values++ = value_text(g_strdup(name));
        *values++ = value_text(end - first > 1 ? g_strdup_printf("%zu-%zu", first, end - 1)
                                               : g_strdup_printf("%zu", first));
        *values++ = value_number(VALUE_SECONDS, time_ns / 1e9);
        *values++ = value_percent(time_ns, total_ns);
        *values = value_text(
            g_strnfill(total_ns ? lround(MIN((double)time_ns / total_ns, 1) * BAR_WIDTH) : 0, '#'));
    }
}

static char *name_recording(const struct profile *profile, const struct profile_target *target)
{
    return profile_has_window(target)
               ? g_strdup_printf("%s, trigger %u", target->name, triggers_first_of(profile, target))
               : g_strconcat(target->name, *target->facts->rank ? " rank " : "",
                             target->facts->rank, NULL);
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    const struct profile *profile = query->profile;
    static const char *const titles[] = {METRIC_WAIT_TIME, METRIC_IDLE_WAIT_TIME, METRIC_WAIT_COUNT,
                                         "Object Type", NULL};
    struct table *waits = hotspots_top(query, METRIC_IDLE_WAIT_TIME, "sync-object", limit, titles);
    outline_table(outline, waits->rows->len ? "Top Waits, those with idle CPUs first" : NULL,
                  "top_waits", waits);
    struct table *table = table_new();
    if (profile->targets->len > 1)
        table_add_column(table, "Target", COLUMN_KEY);
    table_add_column(table, "Busy CPUs", COLUMN_KEY);
    table_add_column(table, "Time", COLUMN_MAIN);
    table_add_column(table, "Share", COLUMN_MAIN);
    table_add_column(table, "Histogram", COLUMN_DETAIL);
    for (size_t i = 0; i < profile->targets->len; i++) {
        g_autofree struct concurrency *busy = concurrency_of(query, profile_target(profile, i));
        g_autofree char *name =
            profile->targets->len > 1 ? name_recording(profile, profile_target(profile, i)) : NULL;
        if (busy && (!profile_has_window(profile_target(profile, i)) ||
                     query_overlaps(query, profile_target(profile, i))))
            add_histogram(table, busy, name);
    }
    if (table->rows->len || !query_is_partial(query))
        outline_table(outline, "CPUs Busy at Once", "concurrency", table);
    else
        table_free(table);
}

const struct section section_threading = {add_totals, add_tables, .metric = METRIC_WAIT_TIME};
