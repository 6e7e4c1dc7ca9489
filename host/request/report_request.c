#include "host/request/report_request.h"

#include "host/base/choice.h"
#include "host/base/text.h"

static bool read_style(const struct arguments *arguments, struct style *style, GError **error)
{
    static const char *const formats[] = {"text", "csv", "json", "html", "xml", NULL};
    static const char *const delimiters[][2] = {{"comma", ","}, {"tab", "\t"}, {"semicolon", ";"}};
    int format = FORMAT_TEXT;
    if (!arguments_choice(arguments, OPTION_FORMAT, formats, &format, error))
        return false;
    style->format = format;
    style->delimiter = arguments_text(arguments, OPTION_CSV_DELIMITER) ?: ",";
    for (size_t i = 0; i < G_N_ELEMENTS(delimiters); i++)
        if (g_ascii_strcasecmp(style->delimiter, delimiters[i][0]) == 0)
            style->delimiter = delimiters[i][1];
    return (*style->delimiter && !strpbrk(style->delimiter, "\"\r\n")) ||
           error_usage(error, "-csv-delimiter cannot be empty or hold a quote or a line break.");
}

static bool read_knob(const char *setting, struct report_request *request, GError **error)
{
    static const char *const names[] = {"show-issues", "bin-count", NULL};
    g_autofree char *name = g_strndup(setting, strcspn(setting, "="));
    const char *value = setting + strlen(name) + (setting[strlen(name)] == '=');
    int knob = choice_find("report knob", name, names, error);
    bool shows = true;
    guint64 count = 0;
    if (knob == 0 && !text_to_bool(value, &shows))
        return error_usage(error, "write -report-knob %s=true or %s=false.", name, name);
    if (knob == 1 && !g_ascii_string_to_unsigned(value, 10, 1, QUERY_MAX_BINS, &count, NULL))
        return error_usage(error, "-report-knob %s takes 1 to %d, not '%s'.", name, QUERY_MAX_BINS,
                           value);
    request->hides_findings = knob == 0 ? !shows : request->hides_findings;
    request->bin_count = count ?: request->bin_count;
    return knob >= 0;
}

static bool read_knobs(const struct arguments *arguments, struct report_request *request,
                       GError **error)
{
    for (char **setting = arguments_all(arguments, OPTION_REPORT_KNOB); *setting; setting++)
        if (!read_knob(*setting, request, error))
            return false;
    return true;
}

bool report_request_read(const struct arguments *arguments, const struct selection *selection,
                         struct report_request *request, GError **error)
{
    request->query = selection->query;
    request->group_by = (const struct dimension **)selection->group_by->pdata;
    request->group_count = selection->group_by->len;
    request->source_object = selection->source_object.dimension ? &selection->source_object : NULL;
    request->columns = arguments_all(arguments, OPTION_COLUMN);
    request->sorts_descending = arguments_text(arguments, OPTION_SORT_DESC);
    request->sort_by =
        arguments_all(arguments, request->sorts_descending ? OPTION_SORT_DESC : OPTION_SORT_ASC);
    request->threshold_percent = -1;
    request->fails_on_late = arguments_flag(arguments, OPTION_FAIL_ON_LATE, false);
    if (request->sorts_descending && arguments_text(arguments, OPTION_SORT_ASC))
        return error_usage(error, "give either -sort-desc or -sort-asc.");
    if (arguments_text(arguments, OPTION_FAIL_ABOVE) && !arguments_text(arguments, OPTION_BASELINE))
        return error_usage(error,
                           "-fail-above needs a result to compare with. Name one with -baseline.");
    return read_style(arguments, &request->style, error) && read_knobs(arguments, request, error) &&
           arguments_number(arguments, OPTION_FAIL_ABOVE, 0, 1e6, &request->threshold_percent,
                            error) &&
           arguments_count(arguments, OPTION_LIMIT, 1, INT32_MAX, &request->limit, error);
}
