#include "host/query/select/selection.h"

#include <string.h>

#include "host/base/text.h"
#include "proto/format.h"

static bool matches(const struct query *query, const struct filter *filter,
                    const struct point *point)
{
    for (const struct attribute *at = filter->dimension->attributes; at->title; at++) {
        if (!at->filters)
            continue;
        g_autofree char *text = at->text(query->profile, point);
        g_autofree char *shown = text_printable(text);
        if (g_str_equal(text, filter->value) || g_str_equal(shown, filter->value))
            return true;
    }
    return false;
}

static bool passes_dimension(const struct query *query, const struct dimension *dimension,
                             const struct point *point)
{
    bool asked = false, included = false;
    for (size_t i = 0; i < query->filter_count; i++) {
        const struct filter *filter = &query->filters[i];
        if (filter->dimension != dimension)
            continue;
        bool match = matches(query, filter, point);
        if (match && filter->excludes)
            return false;
        asked |= !filter->excludes;
        included |= match;
    }
    return included || !asked;
}

bool query_admits(const struct query *query, const struct point *point, enum point_part parts)
{
    for (size_t i = 0; i < query->filter_count; i++)
        if (query->filters[i].dimension->part & parts &&
            !passes_dimension(query, query->filters[i].dimension, point))
            return false;
    return !(parts & POINT_FRAME) || !query->object || matches(query, query->object, point);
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
    return query_is_partial(query) &&
                   (query->profile->samples->len || profile_target(query->profile, 0)->states)
               ? "no samples match the filters. To see the values that exist, use -group-by."
               : "the result has no samples.";
}
