// The report and export actions.
#include "host/report/report.h"

#include "host/cli/actions/actions.h"
#include "host/cli/destination.h"
#include "host/export/export.h"
#include "host/query/states.h"
#include "host/query/unsized.h"
#include "host/request/code_files.h"
#include "host/request/report_request.h"
#include "host/request/results.h"

// The summary says so itself, among its findings.
static void warn_if_incomplete(const struct profile *profile, const struct notifier *notifier)
{
    if (!profile_is_complete(profile))
        notifier_say(notifier, NOTICE_WARNING, "the result is incomplete. Its summary says why.");
}

// Returns whether "?" asked for them.
static bool list_groupings(const struct arguments *arguments)
{
    bool of_filters = g_strv_contains((const char **)arguments_all(arguments, OPTION_FILTER), "?");
    bool asked = of_filters ||
                 g_strv_contains((const char **)arguments_all(arguments, OPTION_GROUP_BY), "?");
    for (const struct dimension *dimension = dimensions; asked && dimension->name; dimension++)
        if (of_filters || dimension->key)
            printf("%-16s %s\n", dimension->name, dimension->attributes[0].title);
    return asked;
}

static bool print_report(const struct arguments *arguments, const struct report *report,
                         struct report_request *request, struct console *console, GError **error)
{
    g_autoptr(GPtrArray) baselines =
        results_load_baselines(arguments, console_notifier(console), error);
    if (!baselines)
        return false;
    owned(code_files) code_files =
        code_files_new(arguments, request->query.profile, console_notifier(console), error);
    if (!code_files)
        return false;
    for (size_t i = 0; i < baselines->len; i++)
        if (!profile_is_complete(baselines->pdata[i]))
            notifier_say(&request->notifier, NOTICE_WARNING,
                         "the baseline is incomplete. Its summary says why.");
    request->baselines = (const struct profile *const *)baselines->pdata;
    request->baseline_count = baselines->len;
    if (baselines->len && !results_count_runs(arguments, &request->query, &request->run_count,
                                              console_notifier(console), error))
        return false;
    request->code = code_files_finder(code_files);
    g_autoptr(GString) out = g_string_new("");
    struct destination destination = {.arguments = arguments};
    request->spillway = (struct spillway){destination_add, &destination};
    bool passed = report_write(report, request, out, error);
    for (size_t i = 0; i <= baselines->len; i++)
        if (!states_check(i ? baselines->pdata[i - 1] : request->query.profile,
                          passed ? error : NULL))
            return false;
    return (passed || out->len) && destination_finish(&destination, out, passed ? error : NULL) &&
           passed;
}

int action_report(const struct arguments *arguments, struct console *console, GError **error)
{
    if (list_groupings(arguments))
        return 0;
    const struct report *report = report_find(arguments->name, error);
    owned(selection) selection = report ? selection_new(arguments, error) : NULL;
    struct report_request request = {.style = destination_style(arguments),
                                     .notifier = *console_notifier(console)};
    if (!selection || !report_request_read(arguments, selection, &request, error))
        return 1;
    owned(profile) profile = results_load(arguments, console_notifier(console), error);
    if (!profile || !selection_aim(arguments, &request.query, profile, error))
        return 1;
    if (!g_str_equal(report->name, "summary"))
        warn_if_incomplete(profile, &request.notifier);
    return !print_report(arguments, report, &request, console, error);
}

int action_export(const struct arguments *arguments, struct console *console, GError **error)
{
    if (list_groupings(arguments))
        return 0;
    const struct export_format *format = export_find(arguments->name, error);
    if (format && format->is_binary && destination_style(arguments).width)
        return !error_usage(error, "%s is not for a terminal. Name a file with -o.", format->name);
    owned(selection) selection = format ? selection_new(arguments, error) : NULL;
    owned(profile) profile =
        selection ? results_load(arguments, console_notifier(console), error) : NULL;
    if (!profile || !selection_aim(arguments, &selection->query, profile, error) ||
        !unsized_check(&selection->query, error))
        return 1;
    const struct notifier *notifier = console_notifier(console);
    warn_if_incomplete(profile, notifier);
    struct query query = selection->query;
    g_autoptr(GPtrArray) all = query_groups(&query, NULL, 0);
    if (!all->len)
        notifier_say(notifier, NOTICE_WARNING, "%s", query_explain_empty(&query));
    if (format->has_states && !states_can_export(&query))
        notifier_say(notifier, NOTICE_WARNING,
                     "there are more than %d thread states, so they are left out, and waits are "
                     "summed. To have each, select less with -time-filter.",
                     STATES_MAX_EXPORTED);
    g_autoptr(GString) out = g_string_new("");
    struct destination destination = {.arguments = arguments};
    return !format->write(&query, out, &(struct spillway){destination_add, &destination}, error) ||
           !states_check(profile, error) || !destination_finish(&destination, out, error);
}
