#include "host/request/selection.h"

#include <math.h>

#include "host/base/choice.h"
#include "host/query/latency/cycle_filter.h"
#include "host/request/time_range.h"

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    g_array_unref(selection->filters);
    g_ptr_array_unref(selection->group_by);
    g_free(selection);
}

// VTune takes a filter without an operator, and a widely used recipe passes one.
static bool add_filter(struct selection *selection, const char *text, GError **error)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return true;
    struct filter filter = {.value = equals + 1, .excludes = equals > text && equals[-1] == '!'};
    g_autofree char *name = g_strndup(text, equals - text - filter.excludes);
    if (g_str_has_suffix(name, " "))
        filter.value += strspn(filter.value, " ");
    filter.dimension = dimension_find(g_strstrip(name), error);
    if (filter.dimension)
        g_array_append_val(selection->filters, filter);
    return filter.dimension;
}

static bool add_groupings(struct selection *selection, const char *text, GError **error)
{
    g_auto(GStrv) names = g_strsplit(text, ",", -1);
    for (char **name = names; *name; name++) {
        const struct dimension *dimension = dimension_find(g_strstrip(*name), error);
        if (!dimension)
            return false;
        if (dimension->part == POINT_CYCLE)
            return error_usage(error, "cycle is only a filter, as in -filter cycle=late. To list "
                                      "cycles, run: sonde report late-cycles");
        if (!g_ptr_array_find(selection->group_by, dimension, NULL))
            g_ptr_array_add(selection->group_by, (void *)dimension);
    }
    return true;
}

static bool read_source_object(const char *text, struct filter *object, GError **error)
{
    const char *equals = strchr(text, '=');
    g_autofree char *name = equals ? g_strndup(text, equals - text) : g_strdup("function");
    *object = (struct filter){dimension_find(name, error), .value = equals ? equals + 1 : text};
    return object->dimension &&
           (object->dimension->part == POINT_FRAME ||
            error_usage(error, "-source-object names code, as in function=main."));
}

bool selection_read_deadline(const struct arguments *arguments, int64_t *deadline_ns,
                             GError **error)
{
    double deadline_ms = 0;
    bool is_valid = arguments_number(arguments, OPTION_DEADLINE, 0.001, 1e9, &deadline_ms, error);
    *deadline_ns = llround(deadline_ms * 1e6);
    return is_valid;
}

struct selection *selection_new(const struct arguments *arguments, GError **error)
{
    static const char *const stack_modes[] = {"all", "user-only", "user-plus-one", NULL};
    static const char *const inline_modes[] = {"on", "off", NULL};
    owned(selection) selection = g_new0(struct selection, 1);
    selection->filters = g_array_new(false, false, sizeof(struct filter));
    selection->group_by = g_ptr_array_new();
    for (char **text = arguments_all(arguments, OPTION_FILTER); *text; text++)
        if (!add_filter(selection, *text, error))
            return NULL;
    for (char **text = arguments_all(arguments, OPTION_GROUP_BY); *text; text++)
        if (!add_groupings(selection, *text, error))
            return NULL;
    struct query *query = &selection->query;
    const char *range = arguments_text(arguments, OPTION_TIME_FILTER);
    const char *object = arguments_text(arguments, OPTION_SOURCE_OBJECT);
    int stack_mode = STACK_ALL, inline_mode = 0;
    if ((object && !read_source_object(object, &selection->source_object, error)) ||
        (range && !time_range_read(range, query, error)) ||
        !selection_read_deadline(arguments, &query->deadline_ns, error) ||
        !arguments_choice(arguments, OPTION_CALL_STACK_MODE, stack_modes, &stack_mode, error) ||
        !arguments_choice(arguments, OPTION_INLINE_MODE, inline_modes, &inline_mode, error))
        return NULL;
    query->filters = (struct filter *)(void *)selection->filters->data;
    query->filter_count = selection->filters->len;
    query->stack_mode = stack_mode;
    query->hides_inlines = inline_mode;
    return g_steal_pointer(&selection);
}

static char *as_word(const char *title)
{
    g_autofree char *lower = g_ascii_strdown(title, -1);
    GString *word = g_string_new(g_strdelimit(lower, " _", '-'));
    g_string_replace(word, "i/o", "io", 0);
    return g_string_free(word, false);
}

bool selection_aim(const struct arguments *arguments, struct query *query,
                   const struct profile *profile, GError **error)
{
    query->profile = profile;
    const char *range = arguments_text(arguments, OPTION_TIME_FILTER);
    if ((range && !time_range_place(range, query, error)) || !cycle_filter_apply(query, error))
        return false;
    if (!arguments_text(arguments, OPTION_METRIC))
        return true;
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, true);
    for (size_t i = 0; i < profile->metrics->len; i++)
        g_ptr_array_add(names, as_word(profile_metric(profile, i)->name));
    g_autofree char *wanted = as_word(arguments_text(arguments, OPTION_METRIC));
    // Two may differ only in their spelling, as Page Faults and page-faults do.
    query->metric =
        (uint32_t)(profile_find_metric(profile, arguments_text(arguments, OPTION_METRIC)) + 1)
            ?: (uint32_t)(choice_find("metric", wanted, (const char **)names->pdata, error) + 1);
    const struct metric *metric = query_lead_metric(query);
    return query->metric && (!metric->unavailable ||
                             error_fail(error, "%s was not measured: %s. The summary says more.",
                                        metric->name, metric->unavailable));
}
