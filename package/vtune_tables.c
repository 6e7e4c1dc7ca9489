// The tables of docs/vtune.md that say what sonde does with each of VTune's names.
#include "host/analysis/analysis.h"
#include "host/analysis/foreign.h"
#include "package/describe.h"

static void write_analyses(GString *out)
{
    g_string_append(out, "| Name | Also accepted | `{at}` in a result's name |\n|---|---|---|\n");
    for (size_t i = 0; analyses[i]; i++) {
        const char *const *older = analyses[i]->older_names;
        g_string_append_printf(out, "| `%s` |", analyses[i]->name);
        for (size_t j = 0; older[j]; j++)
            g_string_append_printf(out, "%s `%s`", j ? "," : "", older[j]);
        g_string_append_printf(out, " | `%s` |\n", analyses[i]->abbreviation);
    }
}

static void write_plain_names(GString *out, const char *kind, const char *prefix,
                              const struct foreign *row)
{
    g_string_append_printf(out, "| %s |", kind);
    for (bool is_first = true; row->name; row++) {
        if (row->remedy || row->remark)
            continue;
        g_string_append_printf(out, "%s `%s%s`", is_first ? "" : ",", prefix, row->name);
        is_first = false;
    }
    g_string_append(out, " |\n");
}

static void write_ignored(GString *out)
{
    g_string_append(out, "| Kind | Names |\n|---|---|\n");
    write_plain_names(out, "Options", "-", foreign_options);
    write_plain_names(out, "Knobs", "", foreign_knobs);
}

static void write_remarks(GString *out, const char *prefix, const struct foreign *row)
{
    for (; row->name; row++)
        if (!row->remedy && row->remark)
            g_string_append_printf(out, "| `%s%s` | sonde ignores this%s |\n", prefix, row->name,
                                   row->remark);
}

static void write_remarked(GString *out)
{
    g_string_append(out, "| Option or knob | What happens |\n|---|---|\n");
    write_remarks(out, "-", foreign_options);
    write_remarks(out, "-knob ", foreign_knobs);
}

static void write_remedies(GString *out, const char *prefix, const struct foreign *row)
{
    for (; row->name; row++) {
        if (!row->remedy)
            continue;
        g_string_append_printf(out, "| `%s%s` |", prefix, row->name);
        if (row->harmless_value && !row->takes_value)
            g_string_append_printf(out, " `-no-%s`", row->name);
        else if (row->harmless_value)
            g_string_append_printf(out, " `%s`", row->harmless_value);
        g_string_append_printf(out, " | %s |\n", row->remedy);
    }
}

static void write_refused(GString *out)
{
    g_string_append(out,
                    "| Option or knob | Harmless value | What to do instead |\n|---|---|---|\n");
    write_remedies(out, "-", foreign_options);
    write_remedies(out, "-knob ", foreign_knobs);
}

void vtune_tables_update(GString *out, const char *page)
{
    static const struct {
        const char *mark;
        void (*write)(GString *out);
    } tables[] = {
        {"<!-- table: analyses -->", write_analyses},
        {"<!-- table: ignored -->", write_ignored},
        {"<!-- table: remarked -->", write_remarked},
        {"<!-- table: refused -->", write_refused},
    };
    g_auto(GStrv) lines = g_strsplit(page, "\n", -1);
    for (char **line = lines; *line && (**line || line[1]); line++) {
        g_string_append_printf(out, "%s\n", *line);
        for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
            if (!g_str_equal(*line, tables[i].mark))
                continue;
            tables[i].write(out);
            while (line[1] && *line[1] == '|')
                line++;
        }
    }
}
