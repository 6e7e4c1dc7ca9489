#include "host/analysis/analysis.h"
#include "host/request/options.h"
#include "package/describe.h"

static const char head[] =
    ".TH SONDE 1 \"\" \"sonde " SONDE_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "sonde, sonde\\-mpi \\- profile a program here or on a remote Linux machine\n"
    ".SH SYNOPSIS\n"
    "\\fBsonde\\fR ACTION [NAME] [options] [[\\-\\-] application [arguments]]\n"
    ".SH DESCRIPTION\n"
    "sonde copies a small agent to the target, which samples.\n"
    "Call stacks are unwound and named on this machine.\n"
    ".PP\n"
    "Options and actions take one dash or two, and any unambiguous prefix.\n"
    "Booleans have a \\-no\\- form.\n"
    "\\fBsonde\\-mpi\\fR is \\fBsonde \\-trace\\-mpi\\fR.\n";

static const char tail[] =
    ".SH EXIT STATUS\n"
    "0 done, 1 failed, 2 wrong usage, 3 the result was saved but the collection was cut short.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B XDG_CACHE_HOME\nWhere fetched binaries are kept, under sonde/.\n"
    ".TP\n.B SONDE_MEMORY_MB\nThe memory that finalizing may take.\n"
    ".TP\n.B DEBUGINFOD_URLS\nThe servers that \\-debuginfod asks.\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n"
    ".SH EXAMPLES\n.nf\n"
    "sonde collect hotspots \\-t root@board \\-search\\-dir build \\-\\- /usr/bin/app\n"
    "sonde report hotspots \\-group\\-by module\n"
    "sonde view\n.fi\n"
    ".SH SEE ALSO\n"
    "The manual, in share/doc/sonde.\n";

// `\&` keeps a leading dot or quote from being a request.
static void add_line(GString *out, const char *font, const char *text)
{
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\e", 0);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_replace(escaped, "~", "\\(ti", 0);
    g_string_append_printf(out, "\\&\\f%s%s\\fR\n", font, escaped->str);
}

static void add_entry(GString *out, const char *term, const char *text)
{
    g_string_append(out, ".TP\n");
    add_line(out, "B", term);
    add_line(out, "R", text);
}

static void add_option(GString *out, const struct option *option, bool is_action)
{
    g_autoptr(GString) term = g_string_new(""), text = g_string_new(option->help);
    if (option->letter)
        g_string_append_printf(term, "-%s, ", option->letter);
    g_string_append_printf(term, "%s%s %s", is_action ? "" : "-", option->name,
                           option->value ?: "");
    g_string_append(text, g_str_has_suffix(option->help, ".") ? "" : ".");
    const char *before = " For ";
    for (int i = 0; i < ACTION_COUNT && ~option->actions; i++)
        if (option->actions & 1u << i) {
            g_string_append_printf(text, "%s%s", before, options[i].name);
            before = ", ";
        }
    add_entry(out, g_strchomp(term->str), g_string_append(text, ~option->actions ? "." : "")->str);
}

static void add_names(GString *out, const char *heading, int action)
{
    g_autoptr(GArray) names = describe_names(action);
    g_string_append_printf(out, ".SH %s\n", heading);
    for (size_t i = 0; i < names->len; i++)
        add_entry(out, g_array_index(names, struct name, i).name,
                  g_array_index(names, struct name, i).description);
}

static void add_knobs(GString *out)
{
    g_string_append(out,
                    ".SH KNOBS\n\\fBsonde help collect\\fR TYPE lists those of one analysis.\n");
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; analyses[i]; i++)
        for (const struct knob *const *knob = analyses[i]->knobs; *knob; knob++) {
            g_autofree char *text = knob_describe(*knob, analysis_fallback(analyses[i], *knob));
            if (g_hash_table_add(seen, (void *)*knob))
                add_entry(out, (*knob)->name, text);
        }
}

void man_page_write(GString *out)
{
    g_string_append(g_string_append(out, head), ".SH ACTIONS\n");
    for (int i = 0; i < ACTION_COUNT; i++)
        add_option(out, &options[i], true);
    add_names(out, "ANALYSES", ACTION_COLLECT);
    add_names(out, "SOURCES", OPTION_WITH);
    add_names(out, "REPORTS", ACTION_REPORT);
    add_names(out, "EXPORTS", ACTION_EXPORT);
    g_string_append(out, ".SH OPTIONS\n");
    for (int i = ACTION_COUNT; i < OPTION_COUNT; i++)
        add_option(out, &options[i], false);
    add_knobs(out);
    g_string_append(out, tail);
}
