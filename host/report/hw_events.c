// The events that were sampled, as counts. Time that no sample stands for is no event.
#include "host/report/columns.h"
#include "host/report/hotspots.h"
#include "proto/format.h"

// Waits and allocations are recorded, not sampled.
static bool is_event(const struct metric *metric)
{
    return !metric->noise_percent && !metric->unavailable &&
           !g_str_equal(metric->name, METRIC_SPIN_TIME) &&
           !g_str_equal(metric->name, METRIC_MPI_TIME);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    (void)error;
    struct query query = request->query;
    query.hides_unsampled = true;
    const struct profile *profile = query.profile;
    for (size_t i = profile->metrics->len; i-- > 0 && !is_event(query_lead_metric(&query));)
        query.metric = i + 1;
    const struct dimension *const *by = request->group_by;
    struct table *table = columns_new_table(by, request->group_count);
    for (size_t i = 0; i < 2 * profile->metrics->len; i++) {
        const char *name = profile_metric(profile, i / 2)->name;
        g_autofree char *title =
            g_strconcat(i % 2 ? "Sample Count:" : "Event Count:",
                        g_str_equal(name, METRIC_CPU_TIME) ? "cpu-clock" : name, NULL);
        if (is_event(profile_metric(profile, i / 2)))
            table_add_column(table, title, COLUMN_MAIN);
    }
    for (size_t i = 0; i < request->group_count; i++)
        columns_add_details(table, by[i]);
    g_autoptr(GPtrArray) groups = query_groups(&query, by, request->group_count);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        struct value *values = NULL;
        uint64_t count = 0;
        for (size_t j = 0; j < profile->metrics->len; j++)
            count += is_event(profile_metric(profile, j)) ? group->counts[j] : 0;
        for (size_t j = 0; count && j < profile->metrics->len; j++) {
            if (!is_event(profile_metric(profile, j)))
                continue;
            values =
                values ?: columns_add_row(table, profile, by, request->group_count, &group->point);
            *values++ = value_number(VALUE_COUNT, group->weights[j]);
            *values++ = value_number(VALUE_COUNT, group->counts[j]);
        }
    }
    return table;
}

const struct report report_hw_events = {
    .name = "hw-events",
    .older_name = "pmu-events",
    .description = "Event and sample counts for each sampled event; cpu-clock counts nanoseconds",
    .grouping = "function",
    .tabulate = tabulate,
};
