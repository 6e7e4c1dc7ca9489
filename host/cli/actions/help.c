// help and version. Everything that help lists comes from the tables.
#include <stdio.h>

#include "host/analysis/analysis.h"
#include "host/base/text.h"
#include "host/cli/actions/actions.h"
#include "host/export/export.h"
#include "host/report/report.h"

enum {
    TERM_WIDTH = 28,
    MAX_WIDTH = 100,
};

static void add_entry(GString *out, const char *term, const char *text)
{
    g_autofree char *margin = g_strnfill(TERM_WIDTH, ' ');
    g_autofree char *first = g_strdup_printf("  %-*s ", TERM_WIDTH - 3, term);
    bool fits = strlen(first) == TERM_WIDTH;
    if (!fits)
        g_string_append_printf(out, "  %s\n", term);
    size_t width = console_width(1) ?: MAX_WIDTH;
    text_wrap(out, text, fits ? first : margin, margin, MIN(width, MAX_WIDTH));
}

static void add_option(GString *out, const struct option *option, const char *dash)
{
    g_autoptr(GString) term = g_string_new("");
    if (option->letter && *dash)
        g_string_append_printf(term, "-%s, ", option->letter);
    g_string_append_printf(term, "%s%s", dash, option->name);
    if (option->value)
        g_string_append_printf(term, " %s", option->value);
    add_entry(out, term->str, option->help);
}

static void describe_sonde(GString *out)
{
    g_string_append(out, "sonde profiles a program here or on a remote Linux machine.\n\n"
                         "Usage: sonde ACTION [NAME] [options] [[--] application [arguments]]\n\n"
                         "Actions:\n");
    for (int i = 0; i < ACTION_COUNT; i++)
        add_option(out, &options[i], "");
    g_string_append(out,
                    "\nExamples:\n"
                    "  sonde collect hotspots -t root@board -search-dir build -- /usr/bin/app\n"
                    "  sonde report hotspots -group-by module\n"
                    "  sonde help collect hotspots\n\n"
                    "Options and actions take one dash or two, and any unambiguous prefix.\n"
                    "Exit status: 0 done, 1 failed, 2 wrong usage, 3 result saved but cut "
                    "short.\n");
}

static void add_knob(GString *out, const struct knob *knob, const char *fallback)
{
    g_autofree char *text = knob_describe(knob, fallback);
    add_entry(out, knob->name, text);
}

// Those of all analyses that are not among the `listed`.
static void add_other_knobs(GString *out, const char *heading, GPtrArray *listed)
{
    size_t before = listed->len;
    for (size_t i = 0; analyses[i]; i++)
        for (const struct knob *const *knob = analyses[i]->knobs; *knob; knob++) {
            if (g_ptr_array_find(listed, *knob, NULL))
                continue;
            g_string_append(out, listed->len == before ? heading : "");
            g_ptr_array_add(listed, (void *)*knob);
            add_knob(out, *knob, (*knob)->fallback);
        }
}

static bool describe_analysis(GString *out, const char *name, GError **error)
{
    const struct analysis *analysis = analysis_find(name, error);
    if (!analysis)
        return false;
    g_string_append_printf(out, "\n%s: %s.\n\nKnobs (-knob NAME=VALUE):\n", analysis->name,
                           analysis->description);
    g_autoptr(GPtrArray) knobs = analysis_knobs(analysis);
    for (size_t i = 0; i < knobs->len; i++) {
        const struct knob *knob = knobs->pdata[i];
        bool is_off = knob == &knob_analyze_openmp && !analysis_takes_knob(analysis, knob->name);
        add_knob(out, knob, is_off ? "false" : analysis_fallback(analysis, knob));
    }
    add_other_knobs(out, "\nKnobs that come with other sources (-with):\n", knobs);
    return true;
}

static bool records(int action)
{
    return action == ACTION_COLLECT || action == ACTION_BUNDLE;
}

static bool describe_names(GString *out, int action, const char *name, GError **error)
{
    if (records(action) && name)
        return describe_analysis(out, name, error);
    const struct report *report = NULL;
    const struct export_format *format = NULL;
    if ((action == ACTION_REPORT && name && !(report = report_find(name, error))) ||
        (action == ACTION_EXPORT && name && !(format = export_find(name, error))))
        return false;
    if (records(action) || action == ACTION_REPORT || action == ACTION_EXPORT)
        g_string_append_printf(out, "\n%s:\n", options[action].value);
    for (size_t i = 0; records(action) && analyses[i]; i++)
        add_entry(out, analyses[i]->name, analyses[i]->description);
    g_autoptr(GPtrArray) knobs = g_ptr_array_new();
    if (records(action))
        add_other_knobs(out, "\nKnobs (-knob NAME=VALUE), of which each analysis has some:\n",
                        knobs);
    for (size_t i = 0; action == ACTION_REPORT && reports[i]; i++)
        if (!report || report == reports[i])
            add_entry(out, reports[i]->name, reports[i]->description);
    for (size_t i = 0; action == ACTION_EXPORT && export_formats[i]; i++)
        if (!format || format == export_formats[i])
            add_entry(out, export_formats[i]->name, export_formats[i]->description);
    return true;
}

static bool describe_action(GString *out, int action, const char *name, GError **error)
{
    const struct option *option = &options[action];
    g_string_append_printf(out, "Usage: sonde %s%s%s [options]%s\n\n%s.\n", option->name,
                           option->value ? " " : "", option->value ?: "",
                           records(action) ? " [[--] application [arguments]]" : "", option->help);
    if (!describe_names(out, action, name, error))
        return false;
    g_string_append(out, "\nOptions:\n");
    for (int i = ACTION_COUNT; i < OPTION_COUNT; i++)
        if (options[i].actions & 1u << action)
            add_option(out, &options[i], "-");
    if (records(action))
        g_string_append(out, "\nSOURCES:\n");
    for (size_t i = 0; records(action) && all_sources[i]; i++)
        if (all_sources[i]->description)
            add_entry(out, all_sources[i]->name, all_sources[i]->description);
    return true;
}

int action_help(const struct arguments *arguments, struct console *console, GError **error)
{
    (void)console;
    g_autoptr(GString) out = g_string_new("");
    if (arguments->action < 0 || arguments->action == ACTION_HELP)
        describe_sonde(out);
    else if (!describe_action(out, arguments->action, arguments->name, error))
        return 1;
    fputs(out->str, stdout);
    return 0;
}

int action_version(const struct arguments *arguments, struct console *console, GError **error)
{
    (void)arguments, (void)console, (void)error;
    puts("sonde " SONDE_VERSION);
    return 0;
}
