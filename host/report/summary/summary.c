// The first thing that a user reads: totals, findings, top hotspots and the platform.
#include "host/analysis/analysis.h"
#include "host/export/flamegraph.h"
#include "host/query/activity.h"
#include "host/report/annotations.h"
#include "host/report/baseline.h"
#include "host/report/columns.h"
#include "host/report/format/html.h"
#include "host/report/hotspots.h"
#include "host/report/resource_rows.h"
#include "host/report/summary/platform.h"
#include "host/report/summary/sections.h"
#include "proto/format.h"

enum {
    TOP_ROWS = 10,
    TRIGGER_ROWS = 40,
};

static const struct section *const sections[] = {
    &section_snapshot, &section_latency, &section_system,    &section_interrupts,
    &section_io,       &section_devices, &section_threading, &section_memory,
    &section_parallel, &section_gpu,     &section_hardware};

static bool applies(const struct section *section, const struct profile *profile)
{
    return !section->metric || profile_find_metric(profile, section->metric) >= 0;
}

void section_add_total(struct outline *outline, const struct query *query, const char *metric,
                       const char *key)
{
    int index = profile_find_metric(query->profile, metric);
    if (index < 0)
        return;
    g_autoptr(GPtrArray) all = query_groups(query, NULL, 0);
    const uint64_t *weights = all->len ? ((struct group *)all->pdata[0])->weights : NULL;
    outline_fact(outline, 1, metric, key, columns_metric_value(query->profile, weights, index));
}

static void add_outcome(struct outline *outline, const struct profile *profile)
{
    const char *analysis = profile_target(profile, 0)->facts->analysis;
    int exit_code = profile_exit_code(profile);
    outline_fact(outline, 0, NULL, "analysis", value_text(g_strdup(analysis)));
    outline_fact(outline, 0, NULL, "complete",
                 value_number(VALUE_BOOL, profile_is_complete(profile)));
    outline_fact(outline, 0, NULL, "exit_code",
                 value_number(VALUE_COUNT, exit_code < 0 ? VALUE_UNKNOWN : exit_code));
}

static void add_totals(struct outline *outline, const struct query *query)
{
    const struct profile *profile = query->profile;
    double cpu_ns = activity_cpu_ns(query);
    struct cpu_use use = activity_cpu_use(query, cpu_ns);
    outline_fact(outline, 0, "Elapsed Time", "elapsed_s",
                 value_number(VALUE_SECONDS, activity_elapsed_ns(query) / 1e9));
    outline_fact(outline, 1, "CPU Time", "cpu_s", value_number(VALUE_SECONDS, cpu_ns / 1e9));
    outline_fact(outline, 1, "Average Busy CPUs", "busy_cpus",
                 value_number(VALUE_RATIO, use.busy_cpus));
    outline_fact(outline, 1, "CPU Utilization", "cpu_utilization_percent",
                 value_number(VALUE_PERCENT, use.percent));
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (applies(sections[i], profile) && sections[i]->add_totals)
            sections[i]->add_totals(outline, query);
    outline_fact(outline, 1, "Total Thread Count", "threads",
                 value_number(VALUE_COUNT, profile_count_threads(profile)));
    outline_note(outline, query_explain_scope(query, SCOPE_RUN));
    outline_fact(outline, 1, "Paused Time", "paused_s",
                 value_number(VALUE_SECONDS, activity_paused_ns(query) / 1e9));
    g_autoptr(GArray) marks = activity_marks(profile);
    for (size_t i = 0; i < marks->len; i++) {
        outline_heading(outline, 1, NULL, "marks");
        outline_fact(outline, 1, "Mark", "time_s",
                     value_number(VALUE_SECONDS, g_array_index(marks, int64_t, i) / 1e9));
    }
}

static struct table *without_details(struct table *table)
{
    for (size_t i = 0; i < table->columns->len; i++)
        table_column(table, i)->hidden = table_column(table, i)->role == COLUMN_DETAIL;
    return table;
}

void section_add_resources(struct outline *outline, const struct query *query, const char *grouping,
                           const char *label, const char *key, size_t limit)
{
    struct query own = *query;
    own.metric = 0;
    const struct dimension *by = dimension_find(grouping, NULL);
    owned(table) table = resource_rows(&own, &by, 1);
    if (!table || !table->rows->len)
        return;
    table_limit(without_details(table), limit);
    outline_table(outline, label, key, g_steal_pointer(&table));
}

static struct table *top_hotspots(const struct report_request *request, const struct query *query,
                                  size_t rows)
{
    struct table *table = hotspots_tabulate(query, request->group_by, request->group_count);
    table_limit(table, request->limit ?: rows);
    return without_details(table);
}

static bool has_machine_metrics(const struct profile *profile)
{
    for (size_t i = 0; i < profile->metrics->len; i++)
        if (profile_metric(profile, i)->is_of_machine)
            return true;
    return false;
}

static bool add_top_hotspots(struct outline *outline, const struct report_request *request,
                             GError **error)
{
    const struct profile *profile = request->query.profile;
    struct report_request limited = *request;
    struct query *query = &limited.query;
    limited.limit = limited.limit ?: TOP_ROWS;
    // Waits have a table of their own. On a page, this one goes with the flame graph.
    if (!query->metric && !request->baseline_count && request->style.format != FORMAT_HTML)
        query->metric = profile_find_metric(profile, METRIC_CPU_TIME) + 1;
    // A wait or an allocation says little until it is charged to the user's own code.
    if (query_lead_metric(query)->leads)
        query->stack_mode = query->stack_mode ?: STACK_USER_ONLY;
    struct table *table =
        without_details(request->baseline_count
                            ? baseline_tabulate(&limited)
                            : hotspots_tabulate(query, request->group_by, request->group_count));
    while (!request->baseline_count && table->rows->len &&
           !table_row(table, table->rows->len - 1)
                ->values[request->group_count + query_lead(query)]
                .number &&
           (profile_metric(profile, profile->lead)->leads || has_machine_metrics(profile)))
        g_ptr_array_remove_index(table->rows, table->rows->len - 1);
    // An idle machine is not sampled.
    if (table->rows->len == 1 && has_machine_metrics(profile) && !request->baseline_count &&
        !g_strcmp0(table_row(table, 0)->values[0].text, FUNCTION_UNSAMPLED) &&
        request->style.format == FORMAT_TEXT) {
        table_free(table);
        return true;
    }
    g_autoptr(GPtrArray) any = table->rows->len ? NULL : query_groups(query, NULL, 0);
    if (any && !any->len)
        notifier_say(&request->notifier, NOTICE_WARNING, "%s",
                     query_explain_empty(&request->query));
    outline_table(outline,
                  request->baseline_count ? "Top Hotspots, by their difference from the baseline"
                                          : "Top Hotspots",
                  "top_hotspots", table);
    table->is_user_only = query->stack_mode != request->query.stack_mode;
    return report_arrange(table, &limited, error);
}

// The result's totals sum its runs, so these are of as many average runs of the baseline.
static void add_baseline(struct outline *outline, const struct report_request *request)
{
    size_t runs = request->baseline_count, result_runs = MAX(request->run_count, 1);
    double cpu_ns = 0, elapsed_ns = 0;
    for (size_t run = 0; run < runs; run++) {
        struct query query = baseline_query(request, run);
        cpu_ns += activity_cpu_ns(&query) * result_runs / runs;
        elapsed_ns += (double)activity_elapsed_ns(&query) * result_runs / runs;
    }
    outline_section(outline, "Baseline", "baseline");
    outline_fact(outline, 1, request->style.format == FORMAT_HTML ? "Baseline's Run" : NULL, NULL,
                 value_text(platform_title(*request->baselines)));
    outline_fact(outline, 1, runs > 1 ? "Runs Averaged" : NULL, "runs",
                 value_number(VALUE_COUNT, runs));
    outline_fact(outline, 1, result_runs > 1 ? "Multiplied by the Result's Runs" : NULL,
                 "result_runs", value_number(VALUE_COUNT, result_runs));
    outline_fact(outline, 1, "Baseline's Elapsed Time", "elapsed_s",
                 value_number(VALUE_SECONDS, elapsed_ns / 1e9));
    outline_fact(outline, 1, "Baseline's CPU Time", "cpu_s",
                 value_number(VALUE_SECONDS, cpu_ns / 1e9));
}

static void add_offload(struct outline *outline, const struct report_request *request)
{
    struct offload_times times;
    if (!activity_offload(&request->query, &times))
        return;
    outline_section(outline, "Offload", "offload");
    outline_note(outline, query_explain_scope(&request->query, SCOPE_TIME));
    outline_fact(outline, 1, "Only the Host Busy", "host_only_s",
                 value_number(VALUE_SECONDS, times.host_ns / 1e9));
    outline_fact(outline, 1, "Only a Target Busy", "target_only_s",
                 value_number(VALUE_SECONDS, times.target_ns / 1e9));
    outline_fact(outline, 1, "Both Busy", "both_s",
                 value_number(VALUE_SECONDS, times.both_ns / 1e9));
    outline_fact(outline, 1, "Neither Busy", "neither_s",
                 value_number(VALUE_SECONDS, times.neither_ns / 1e9));
    struct query query = request->query;
    query.side = SIDE_HOST;
    outline_table(outline, "Host Hotspots", "host_hotspots",
                  top_hotspots(request, &query, TOP_ROWS / 2));
    query.side = SIDE_TARGETS;
    outline_table(outline, "Target Hotspots", "target_hotspots",
                  top_hotspots(request, &query, TOP_ROWS / 2));
}

// Only where there is more than one to tell apart.
static void add_split(struct outline *outline, const struct report_request *request,
                      const char *dimension, const char *label, const char *key)
{
    const struct dimension *by = dimension_find(dimension, NULL);
    owned(table) table = request->query.profile->targets->len > 1
                             ? without_details(hotspots_tabulate(&request->query, &by, 1))
                             : NULL;
    if (table && table->rows->len > 1)
        outline_table(outline, label, key, g_steal_pointer(&table));
}

static void add_quality(struct outline *outline, const struct query *query)
{
    const struct profile *profile = query->profile;
    uint64_t samples = 0, lost = 0, backup = 0, whole = 0, guessed = 0;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        samples += target->samples;
        lost += target->lost_in_ring + target->lost_on_link;
        backup += target->backup_samples;
        whole += target->whole_stacks;
        guessed += target->guessed_stacks;
    }
    outline_heading(outline, 0, "Data Quality", NULL);
    outline_note(outline, query_explain_scope(query, SCOPE_RUN));
    outline_fact(outline, 1, "Samples", "samples", value_number(VALUE_COUNT, samples));
    outline_fact(outline, 1, "Lost Samples", "lost_samples", value_number(VALUE_COUNT, lost));
    outline_fact(outline, 1, backup ? "Samples of the Backup Clock" : NULL, "backup_samples",
                 value_number(VALUE_COUNT, backup));
    outline_fact(outline, 1, "Complete Stacks", "complete_stacks",
                 value_number(VALUE_COUNT, whole));
    outline_fact(outline, 1, guessed ? "Stacks with Guessed Frames" : NULL, "guessed_stacks",
                 value_number(VALUE_COUNT, guessed));
}

static void write_page(GString *out, const struct outline *outline,
                       const struct report_request *request)
{
    const struct query *query = &request->query;
    g_autoptr(GString) graph = g_string_new("");
    struct query drawn = *query;
    if (query_lead_metric(query)->leads)
        drawn.stack_mode = drawn.stack_mode ?: STACK_USER_ONLY;
    flamegraph_write_overview(&drawn, graph);
    g_autofree char *run = platform_title(query->profile), *own = query_describe(query);
    const GPtrArray *paths = request->baseline_count ? (*request->baselines)->result_paths : NULL;
    g_autofree char *title = g_strconcat(run, paths && paths->len ? ", compared with " : NULL,
                                         paths && paths->len ? paths->pdata[0] : NULL, NULL);
    bool cuts_baseline = request->baseline_count && query_is_partial(query);
    g_autofree char *selection = g_strconcat(
        own,
        cuts_baseline
            ? ". This also selects in the baseline, with times counted from its own start."
            : NULL,
        NULL);
    html_write(out, outline, &(struct html_page){title, selection, graph->str});
}

static bool write_summary(const struct report_request *request, GString *out, GError **error)
{
    const struct profile *profile = request->query.profile;
    owned(outline) outline = outline_new();
    add_outcome(outline, profile);
    section_add_triggers(outline, &request->query, request->limit ?: TRIGGER_ROWS);
    // A page of zeros would only hide why there is nothing.
    bool is_empty = request->style.format == FORMAT_TEXT && profile->targets->len == 1 &&
                    profile_awaits_window(profile_target(profile, 0));
    if (!is_empty)
        add_totals(outline, &request->query);
    g_autoptr(GPtrArray) findings = analysis_findings(&request->query);
    for (size_t i = 0; i < findings->len && !request->hides_findings; i++) {
        const struct finding *finding = findings->pdata[i];
        outline_finding(outline, finding->id, finding->text);
        if (finding->is_of_run)
            outline_note(outline, query_explain_scope(&request->query, SCOPE_RUN));
    }
    if (is_empty) {
        outline_render(out, outline, &request->style);
        return true;
    }
    if (request->baseline_count)
        add_baseline(outline, request);
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (applies(sections[i], profile) && sections[i]->add_tables && sections[i]->is_first)
            sections[i]->add_tables(outline, &request->query, request->limit ?: TOP_ROWS);
    if (!add_top_hotspots(outline, request, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (applies(sections[i], profile) && sections[i]->add_tables && !sections[i]->is_first)
            sections[i]->add_tables(outline, &request->query, request->limit ?: TOP_ROWS);
    annotations_describe(outline, &request->query, request->limit ?: TOP_ROWS);
    add_offload(outline, request);
    add_split(outline, request, "target", "Targets", "by_target");
    add_split(outline, request, "rank", "Ranks", "by_rank");
    add_quality(outline, &request->query);
    platform_describe(outline, &request->query);
    if (request->style.format == FORMAT_HTML)
        write_page(out, outline, request);
    else
        outline_render(out, outline, &request->style);
    return true;
}

const struct report report_summary = {
    .name = "summary",
    .description = "Totals, findings, top hotspots, the quality of the data and the platform",
    .grouping = "function",
    .compares = true,
    .write = write_summary,
};
