// sonde-describe man|tables: prints the man page, or the tables for completion.
// sonde-describe vtune FILE: prints docs/vtune.md with its tables brought up to date.
#include "package/describe.h"

#include <stdio.h>

#include "host/analysis/analysis.h"
#include "host/export/export.h"
#include "host/report/report.h"
#include "host/request/options.h"
#include "host/result/mailbox.h"

static void add(GArray *names, const char *name, const char *description)
{
    g_array_append_vals(names, &(struct name){name, description}, 1);
}

GArray *describe_names(int action)
{
    GArray *names = g_array_new(false, false, sizeof(struct name));
    for (size_t i = 0; (action == ACTION_COLLECT || action == ACTION_BUNDLE) && analyses[i]; i++)
        add(names, analyses[i]->name, analyses[i]->description);
    for (size_t i = 0; action == ACTION_REPORT && reports[i]; i++)
        add(names, reports[i]->name, reports[i]->description);
    for (size_t i = 0; action == ACTION_EXPORT && export_formats[i]; i++)
        add(names, export_formats[i]->name, export_formats[i]->description);
    for (size_t i = 0; action == ACTION_COMMAND && command_names[i]; i++)
        add(names, command_names[i], NULL);
    for (size_t i = 0; action == OPTION_WITH && all_sources[i]; i++)
        if (all_sources[i]->description)
            add(names, all_sources[i]->name, all_sources[i]->description);
    return names;
}

int main(int argc, char **argv)
{
    g_autoptr(GString) out = g_string_new("");
    g_autofree char *page = NULL;
    if (argc == 2 && g_str_equal(argv[1], "man"))
        man_page_write(out);
    else if (argc == 2 && g_str_equal(argv[1], "tables"))
        shell_tables_write(out);
    else if (argc == 3 && g_str_equal(argv[1], "vtune") &&
             g_file_get_contents(argv[2], &page, NULL, NULL))
        vtune_tables_update(out, page);
    return !out->len || fputs(out->str, stdout) < 0 || fflush(stdout) != 0;
}
