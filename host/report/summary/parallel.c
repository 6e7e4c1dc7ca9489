// The summary of OpenMP regions, MPI ranks, and where threads ran.
#include "host/query/parallel.h"
#include "host/report/hotspots.h"
#include "host/report/summary/sections.h"
#include "proto/format.h"

extern const struct report report_affinity;

static void add_totals(struct outline *outline, const struct query *query)
{
    // Otherwise it stands with the waits.
    if (profile_find_metric(query->profile, METRIC_WAIT_TIME) < 0)
        section_add_total(outline, query, METRIC_SPIN_TIME, "spin_s");
    double serial_ns = parallel_serial_ns(query);
    outline_fact(outline, 1, isnan(serial_ns) ? NULL : "Serial Time", "serial_s",
                 value_of_ns(serial_ns));
    outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
    g_autoptr(GArray) ranks = parallel_ranks(query);
    const struct rank *busiest = NULL;
    if (ranks->len)
        section_add_total(outline, query, METRIC_MPI_TIME, "mpi_s");
    if (ranks->len > 1)
        outline_fact(outline, 1, "MPI Imbalance", "mpi_imbalance_s",
                     value_of_ns(parallel_rank_imbalance_ns(ranks, &busiest)));
}

static void add_regions(struct outline *outline, const struct query *query, size_t limit)
{
    g_autoptr(GArray) regions = parallel_regions(query);
    if (!regions->len)
        return;
    struct table *table =
        table_of_titles((const char *[]){"Region", METRIC_INSTANCES, "Threads", "Elapsed Time",
                                         "Imbalance", "Spin Time", "Possible Gain", NULL});
    for (size_t i = 0; i < regions->len; i++) {
        const struct region *region = &g_array_index(regions, struct region, i);
        struct value *values = table_add_row(table, 0)->values;
        values[0] = value_text(g_strdup(profile_label(query->profile, region->label)->name));
        values[1] = value_number(VALUE_COUNT, region->instances);
        values[2] = value_number(VALUE_COUNT, region->most_threads ?: VALUE_UNKNOWN);
        values[3] = value_of_ns(region->elapsed_ns);
        values[4] = value_of_ns(region->imbalance_ns);
        values[5] = value_of_ns(region->spin_ns);
        values[6] = value_of_ns(region->gain_ns);
    }
    table_limit(table, limit);
    outline_table(outline, "OpenMP Regions", "regions", table);
    outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
}

static void add_ranks(struct outline *outline, const struct query *query)
{
    g_autoptr(GArray) ranks = parallel_ranks(query);
    if (ranks->len < 2)
        return;
    struct table *table =
        table_of_titles((const char *[]){"Rank", "MPI Time", "Compute Time", "MPI Share", NULL});
    for (size_t i = 0; i < ranks->len; i++) {
        const struct rank *rank = &g_array_index(ranks, struct rank, i);
        struct value *values = table_add_row(table, 0)->values;
        values[0] =
            value_text(dimension_label(dimension_find("rank", NULL), query->profile, &rank->point));
        values[1] = value_of_ns(rank->mpi_ns);
        values[2] = value_of_ns(rank->cpu_ns - rank->mpi_ns);
        values[3] = value_percent(rank->mpi_ns, rank->cpu_ns);
    }
    outline_table(outline, "MPI Ranks", "mpi_ranks", table);
}

static void add_placement(struct outline *outline, const struct query *query, size_t limit)
{
    static const char *const kept[] = {METRIC_CPU_TIME, "cpu-migrations", "CPUs Used",
                                       "Busiest CPU Share", NULL};
    const struct dimension *by = dimension_find("thread", NULL);
    struct report_request request = {.query = *query, .group_by = &by, .group_count = 1};
    request.query.hides_unsampled = true;
    struct table *table = report_affinity.tabulate(&request, NULL);
    hotspots_show_only(table, kept);
    table_limit(table, limit);
    outline_table(outline, "Thread Placement", "placement", table);
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    add_regions(outline, query, limit);
    add_ranks(outline, query);
    add_placement(outline, query, limit);
}

const struct section section_parallel = {add_totals, add_tables, .metric = METRIC_MPI_TIME};
