#include "host/analysis/analysis.h"
#include "host/query/select/dimension.h"
#include "host/request/options.h"
#include "package/describe.h"

static void write_spellings(GString *out)
{
    g_string_append(out, "_sonde_name=(\n");
    for (int i = 0; i < OPTION_COUNT; i++) {
        g_string_append_printf(out, "[%s]=%s\n", options[i].name, options[i].name);
        if (options[i].letter)
            g_string_append_printf(out, "[%s]=%s\n", options[i].letter, options[i].name);
    }
    g_string_append(out, ")\n");
}

static void append_values(GString *out, int option)
{
    g_autoptr(GArray) names = describe_names(option);
    for (size_t i = 0; i < names->len; i++)
        g_string_append_printf(out, "%s ", g_array_index(names, struct name, i).name);
    bool is_dimension = option == OPTION_GROUP_BY || option == OPTION_FILTER;
    for (const struct dimension *by = dimensions; is_dimension && by->name; by++)
        if (by->key || option == OPTION_FILTER)
            g_string_append_printf(out, "%s%s ", by->name, option == OPTION_FILTER ? "=" : "");
    g_autofree char *value = g_strdelimit(g_strdup(options[option].value), "|", ' ');
    // Other capitals stand for something that cannot be listed.
    if (g_str_equal(value, "FILE") || g_str_equal(value, "DIR") || strchr(value, ' '))
        g_string_append(out, value);
}

static void write_values(GString *out)
{
    g_string_append(out, "_sonde_values=(\n");
    for (int i = 0; i < OPTION_COUNT; i++)
        if (options[i].value) {
            g_string_append_printf(out, "[%s]='", options[i].name);
            append_values(out, i);
            g_string_append(out, "'\n");
        }
    g_string_append(out, ")\n");
}

static void write_options(GString *out)
{
    g_string_append(out, "_sonde_actions='");
    for (int action = 0; action < ACTION_COUNT; action++)
        g_string_append_printf(out, "%s ", options[action].name);
    g_string_append(out, "'\n_sonde_options=(\n");
    for (int action = 0; action < ACTION_COUNT; action++) {
        g_string_append_printf(out, "[%s]='", options[action].name);
        for (int i = ACTION_COUNT; i < OPTION_COUNT; i++)
            if (options[i].actions & 1u << action)
                g_string_append_printf(
                    out, strstr(options[i].help, "(on") && !options[i].value ? "-no-%s " : "-%s ",
                    options[i].name);
        g_string_append(out, "'\n");
    }
    g_string_append(out, ")\n");
}

static void write_knobs(GString *out)
{
    g_string_append(out, "_sonde_knobs=(\n");
    for (size_t i = 0; analyses[i]; i++) {
        g_string_append_printf(out, "[%s]='", analyses[i]->name);
        for (const struct knob *const *knob = analyses[i]->knobs; *knob; knob++)
            g_string_append_printf(out, "%s= ", (*knob)->name);
        g_string_append(out, "'\n");
    }
    g_string_append(out, ")\n");
}

void shell_tables_write(GString *out)
{
    g_string_append(out, "typeset -gA _sonde_name _sonde_values _sonde_options _sonde_knobs\n");
    write_spellings(out);
    write_values(out);
    write_options(out);
    write_knobs(out);
}
