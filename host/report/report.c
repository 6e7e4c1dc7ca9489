#include "host/report/report.h"

#include "host/base/choice.h"
#include "host/query/latency/latency.h"
#include "host/query/select/counterparts.h"
#include "host/query/unsized.h"
#include "host/report/baseline.h"
#include "host/report/columns.h"
#include "host/report/format/render.h"
#include "host/report/gate.h"

extern const struct report report_summary, report_hotspots, report_top_down, report_callstacks,
    report_gprof_cc, report_hw_events, report_timeline, report_affinity, report_latency,
    report_late_cycles, report_critical_path;

const struct report *const reports[] = {
    &report_summary,  &report_hotspots,    &report_top_down,      &report_callstacks,
    &report_gprof_cc, &report_hw_events,   &report_timeline,      &report_affinity,
    &report_latency,  &report_late_cycles, &report_critical_path, NULL};

const struct report *report_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(reports)] = {0};
    for (size_t i = 0; reports[i]; i++) {
        if (g_strcmp0(reports[i]->older_name, name) == 0)
            return reports[i];
        names[i] = reports[i]->name;
    }
    int index = choice_find("report", name, names, error);
    return index < 0 ? NULL : reports[index];
}

static bool lists_columns(const struct report_request *request)
{
    return request->columns && g_strv_contains((const char **)request->columns, "?");
}

// Rows that other metrics gave would then be in no order, and all zeros in the one asked for.
static bool lacks_chosen_metric(const struct report *report, const struct report_request *request)
{
    const struct query *query = &request->query;
    if (!report->grouping || !query->metric || request->baseline_count)
        return false;
    g_autoptr(GPtrArray) all = query_groups(query, NULL, 0);
    return all->len && columns_is_zero(query->profile, ((struct group *)all->pdata[0])->weights,
                                       query_lead(query));
}

static bool write_table(const struct report *report, const struct report_request *request,
                        GString *out, GError **error)
{
    owned(table) table = report->tabulate(request, error);
    if (table && lists_columns(request)) {
        for (size_t i = 0; i < table->columns->len; i++)
            g_string_append_printf(out, "%s\n", table_column(table, i)->title);
        return true;
    }
    bool lacks_metric = table && lacks_chosen_metric(report, request);
    if (lacks_metric)
        g_ptr_array_set_size(table->rows, 0);
    if (!table || !report_arrange(table, request, error))
        return false;
    if (lacks_metric)
        notifier_say(&request->notifier, NOTICE_WARNING, "%s is 0 in all that is selected.",
                     query_lead_metric(&request->query)->name);
    else if (!table->rows->len && !table->rest)
        notifier_say(&request->notifier, NOTICE_WARNING, "%s",
                     report->if_empty ?: query_explain_empty(&request->query));
    if (report->write_text && request->style.format == FORMAT_TEXT)
        report->write_text(out, table);
    else
        render_long_table(out, table, &request->style, &request->spillway);
    return true;
}

// Shares and differences cannot show that one of their terms is unknown.
static bool check_sums_known(const struct report *report, const struct report_request *request,
                             GError **error)
{
    const char *metric = query_lead_metric(&request->query)->name;
    for (size_t run = 0; run < request->baseline_count; run++) {
        struct query before = baseline_query(request, run);
        before.metric = profile_find_metric(before.profile, metric) + 1;
        if (!unsized_check(&before, error))
            return false;
    }
    return (!request->baseline_count && report != &report_gprof_cc) ||
           unsized_check(&request->query, error);
}

bool report_write(const struct report *report, const struct report_request *request, GString *out,
                  GError **error)
{
    if (request->baseline_count && (!report->compares || request->source_object))
        return error_usage(error, "-baseline goes with the hotspots and summary reports only, and "
                                  "without -source-object.");
    if (request->style.format == FORMAT_HTML && report != &report_summary)
        return error_usage(error, "-format html goes with the summary only. For the others in a "
                                  "browser, run: sonde view");
    if (request->source_object && report != &report_hotspots)
        return error_usage(error, "-source-object goes with the hotspots report only.");
    const char *metric = query_lead_metric(&request->query)->name;
    for (size_t run = 0; run < request->baseline_count; run++)
        if (!query_is_measured(request->baselines[run], metric))
            return error_fail(
                error, "cannot compare: the baseline has no %s. Collect both in the same way.",
                metric);
    // The summary's columns are those of its hotspots.
    if (report->write && lists_columns(request))
        report = &report_hotspots;
    struct report_request whole = *request;
    g_autoptr(GPtrArray) filters = g_ptr_array_new_with_free_func(g_free);
    for (size_t run = 0; run < request->baseline_count; run++)
        g_ptr_array_add(filters, counterparts_of_filters(&request->query, request->baselines[run]));
    whole.baseline_filters = (struct filter **)filters->pdata;
    if (!baseline_check(request, error) || !check_sums_known(report, &whole, error))
        return false;
    const struct dimension *usual =
        report->grouping ? dimension_find(report->grouping, NULL) : NULL;
    if (!whole.group_count && usual) {
        whole.group_by = &usual;
        whole.group_count = 1;
    }
    return (report->write ? report->write(&whole, out, error)
                          : write_table(report, &whole, out, error)) &&
           (!whole.baseline_count || whole.threshold_percent < 0 ||
            gate_check(&whole, whole.threshold_percent, error)) &&
           (!whole.fails_on_late || latency_check_on_time(&whole.query, error));
}
