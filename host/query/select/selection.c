#include "host/query/select/selection.h"

#include <string.h>

#include "host/base/text.h"
#include "proto/format.h"

// Functions that the linker has folded into one are named like "parse(int) | scan(int)".
static bool is_among_folded(const char *name, const char *wanted)
{
    if (!strstr(name, " | "))
        return false;
    g_auto(GStrv) parts = g_strsplit(name, " | ", -1);
    for (char **part = parts; *part; part++)
        if (g_str_has_prefix(*part, wanted) && strchr("(", (*part)[strlen(wanted)]))
            return true;
    return false;
}

bool filter_matches(const struct filter *filter, const struct profile *profile,
                    const struct point *point)
{
    if (filter->like)
        return filter->dimension->key(profile, point) ==
               filter->dimension->key(profile, filter->like);
    for (const struct attribute *at = filter->dimension->attributes; at->title; at++) {
        if (!at->filters)
            continue;
        g_autofree char *text = at->text(profile, point);
        g_autofree char *shown = text_printable(text);
        if (g_str_equal(text, filter->value) || g_str_equal(shown, filter->value) ||
            (filter->dimension == DIMENSION_FUNCTION && is_among_folded(text, filter->value)))
            return true;
    }
    return false;
}

char *filter_describe(const struct filter *filter)
{
    return g_strconcat(filter->dimension->name, filter->excludes ? "!=" : "=", filter->value, NULL);
}

static bool passes_dimension(const struct query *query, const struct dimension *dimension,
                             const struct point *point)
{
    bool asked = false, included = false;
    for (size_t i = 0; i < query->filter_count; i++) {
        const struct filter *filter = &query->filters[i];
        if (filter->dimension != dimension)
            continue;
        bool match = filter_matches(filter, query->profile, point);
        if (match && filter->excludes)
            return false;
        asked |= !filter->excludes;
        included |= match;
    }
    return included || !asked;
}

bool query_admits(const struct query *query, const struct point *point, enum point_part parts)
{
    if (parts & POINT_THREAD &&
        (query->mask ? !query->mask->by_thread->pdata[point->thread]
                     : profile_process_of(query->profile, point->thread)->is_bystander))
        return false;
    for (size_t i = 0; i < query->filter_count; i++)
        if (query->filters[i].dimension->part & parts &&
            !passes_dimension(query, query->filters[i].dimension, point))
            return false;
    return true;
}

bool query_is_measured(const struct profile *profile, const char *metric)
{
    int index = profile_find_metric(profile, metric);
    return index >= 0 && !profile_metric(profile, index)->unavailable;
}

bool query_is_partial(const struct query *query)
{
    return query->filter_count || query->side || query->begin_ns || query->end_ns;
}

const char *query_explain_empty(const struct query *query)
{
    if (query->profile->targets->len == 1 &&
        profile_awaits_window(profile_target(query->profile, 0)))
        return "the result has no window of its flight recorder, and so no samples.";
    if (query->begin_ns && query->begin_ns >= profile_end_ns(query->profile))
        return "the time range begins after the run has ended. The summary shows its elapsed time.";
    return query_is_partial(query) &&
                   (query->profile->samples->len || profile_target(query->profile, 0)->states)
               ? "no samples match the filters. To see the values that exist, use -group-by."
               : "the result has no samples.";
}

bool query_filters_on(const struct query *query, enum point_part parts)
{
    for (size_t i = 0; i < query->filter_count; i++)
        if (query->filters[i].dimension->part & parts)
            return true;
    return false;
}

const char *query_explain_scope(const struct query *query, enum scope scope)
{
    if (scope != SCOPE_RUN && query->mask)
        return "all code in the time of the chosen cycles";
    if (scope == SCOPE_THREADS && query_filters_on(query, POINT_THREAD))
        return query_filters_on(query, ~POINT_THREAD) ? "all code of the chosen threads" : NULL;
    bool has_range = query->begin_ns || query->end_ns;
    if (scope != SCOPE_RUN && has_range)
        return query->filter_count ? "all threads and code in the chosen time" : NULL;
    return query->filter_count || has_range ? "whole run" : NULL;
}

char *query_describe(const struct query *query)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_null_terminated(1, g_free, true);
    for (size_t i = 0; i < query->filter_count; i++)
        g_ptr_array_add(parts, filter_describe(&query->filters[i]));
    if (query->end_ns && query->end_ns < profile_end_ns(query->profile))
        g_ptr_array_add(parts, g_strdup_printf("from %.9g s to %.9g s", query->begin_ns / 1e9,
                                               query->end_ns / 1e9));
    else if (query->begin_ns)
        g_ptr_array_add(parts, g_strdup_printf("from %.9g s to the end", query->begin_ns / 1e9));
    if (query->stack_mode)
        g_ptr_array_add(
            parts,
            g_strdup(
                query->stack_mode == STACK_USER_ONLY
                    ? "the kernel and libraries count for their callers"
                    : "the kernel and libraries count for the function that the program called"));
    if (query->hides_inlines)
        g_ptr_array_add(parts, g_strdup("inlined functions count for those that hold them"));
    if (query->metric)
        g_ptr_array_add(parts, g_strconcat("ranked by ", query_lead_metric(query)->name, NULL));
    return parts->len ? g_strjoinv("; ", (char **)parts->pdata) : NULL;
}
