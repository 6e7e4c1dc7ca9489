#include "host/report/baseline.h"

#include "host/query/activity.h"
#include "host/report/columns.h"

bool baseline_check(const struct report_request *request, GError **error)
{
    return !request->baseline_count || !request->query.mask ||
           error_usage(error, "cycles of one run have no counterparts in another. Leave out "
                              "-baseline, or the filter on cycle.");
}

struct query baseline_query(const struct report_request *request, size_t run)
{
    struct query before = request->query;
    before.profile = request->baselines[run];
    before.filters = request->baseline_filters[run];
    before.metric = 0;
    return before;
}

GArray *baseline_compare(const struct report_request *request, const struct dimension *const *by,
                         size_t count)
{
    size_t runs = request->baseline_count;
    g_autofree struct query *befores = g_new(struct query, runs);
    for (size_t run = 0; run < runs; run++)
        befores[run] = baseline_query(request, run);
    return comparison_new(
        &(struct comparison){befores, runs, &request->query, MAX(request->run_count, 1)}, by,
        count);
}

static bool is_noise(const struct difference *difference)
{
    return fabs(difference->after - difference->before) <= difference->noise;
}

static const char *verdict(const struct difference *difference)
{
    if (difference->unmatched)
        return "unmatched";
    if (is_noise(difference))
        return "within noise";
    return difference->after > difference->before ? "worse" : "better";
}

const char *baseline_worst_unmatched(const GArray *differences)
{
    for (size_t i = 0; i < differences->len; i++) {
        const struct difference *difference = &g_array_index(differences, struct difference, i);
        if (difference->unmatched && !is_noise(difference))
            return difference->unmatched;
    }
    return NULL;
}

// The row stands for all threads of a name.
static void relabel(struct value *label, const struct dimension *dimension,
                    const struct difference *difference)
{
    g_free(label->text);
    label->text = dimension->lasting_name(difference->profile, &difference->point);
}

// Says how the selection was carried over to the baseline's first run.
static void explain_selection(const struct report_request *request)
{
    const struct query *after = &request->query, before = baseline_query(request, 0);
    for (size_t i = 0; i < after->filter_count; i++)
        if (!g_str_equal(before.filters[i].value, after->filters[i].value))
            notifier_say(&request->notifier, NOTICE_WARNING,
                         "in the baseline, the %s %s stands for %s. It has the same name, and the "
                         "same place in the order of starting.",
                         after->filters[i].dimension->name, before.filters[i].value,
                         after->filters[i].value);
    if (after->begin_ns || after->end_ns)
        notifier_say(&request->notifier, NOTICE_WARNING,
                     "the time range cuts the baseline too, counted from its own start. It holds "
                     "%.3f s of the baseline's %.3f s, and %.3f s of this result.",
                     activity_elapsed_ns(&before) / 1e9,
                     activity_elapsed_ns(&(struct query){.profile = before.profile}) / 1e9,
                     activity_elapsed_ns(after) / 1e9);
}

struct table *baseline_tabulate(const struct report_request *request)
{
    const struct metric *metric = query_lead_metric(&request->query);
    struct table *table = columns_new_table(request->group_by, request->group_count);
    table_add_sum_column(table, metric->name);
    table_add_sum_column(table, "Baseline");
    table_add_sum_column(table, "Difference");
    table_add_column(table, "Noise", COLUMN_MAIN);
    table_add_column(table, "Verdict", COLUMN_MAIN);
    for (size_t i = 0; i < request->group_count; i++)
        if (request->group_by[i]->part == POINT_FRAME || request->group_by[i]->namesake)
            columns_add_details(table, request->group_by[i]);
    g_autoptr(GArray) differences =
                          baseline_compare(request, request->group_by, request->group_count),
                      totals = baseline_compare(request, NULL, 0);
    explain_selection(request);
    const char *module = baseline_worst_unmatched(differences);
    if (module)
        notifier_say(&request->notifier, NOTICE_WARNING,
                     "the two results name code in %s differently, so unmatched rows only seem to "
                     "change. Give both the same kind of symbols with sonde finalize -search-dir "
                     "DIR, or compare with -group-by module.",
                     module);
    if (totals->len && !g_array_index(totals, struct difference, 0).before &&
        query_is_partial(&request->query))
        notifier_say(&request->notifier, NOTICE_WARNING,
                     "nothing in the baseline matches, so everything seems to have grown.%s",
                     request->query.filter_count ? " Filter by names that both runs have." : "");
    for (size_t i = 0; i < differences->len; i++) {
        const struct difference *difference = &g_array_index(differences, struct difference, i);
        struct value *values = columns_add_row(table, difference->profile, request->group_by,
                                               request->group_count, &difference->point);
        for (size_t j = 0; j < request->group_count; j++)
            if (request->group_by[j]->part != POINT_FRAME && request->group_by[j]->lasting_name)
                relabel(values - request->group_count + j, request->group_by[j], difference);
        *values++ = value_of_metric(metric, difference->after);
        *values++ = value_of_metric(metric, difference->before);
        *values++ = value_of_metric(metric, difference->after - difference->before);
        *values++ = value_of_metric(metric, difference->noise);
        *values = value_text(g_strdup(verdict(difference)));
    }
    return table;
}
