// The knob that names the kernel's tracepoints.
#include <glib.h>

#include "host/analysis/knobs.h"
#include "proto/format.h"

// The texts are interned, and their list ends the message's own memory.
static bool add(Pb__Start *start, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", -1);
    size_t field_count = g_strv_length(parts) - 1;
    if (start->n_tracepoints == MAX_TRACEPOINTS || field_count > MAX_TRACEPOINT_FIELDS ||
        !g_regex_match_simple("^[\\w*-]{1,60}:[\\w*]{1,60}(/\\w{1,60})*$", text, G_REGEX_RAW, 0))
        return false;
    Pb__Tracepoint *point = g_malloc(sizeof *point + field_count * sizeof(char *));
    pb__tracepoint__init(point);
    point->name = (char *)g_intern_string(parts[0]);
    point->fields = (char **)(point + 1);
    for (; point->n_fields < field_count; point->n_fields++)
        point->fields[point->n_fields] = (char *)g_intern_string(parts[1 + point->n_fields]);
    start->tracepoints = g_renew(Pb__Tracepoint *, start->tracepoints, start->n_tracepoints + 1);
    start->tracepoints[start->n_tracepoints++] = point;
    return true;
}

static bool set_tracepoints(Pb__Start *start, const char *value)
{
    g_auto(GStrv) texts = g_strsplit(value, ",", -1);
    for (char **text = texts; *text; text++)
        if (*g_strstrip(*text) && !add(start, *text))
            return false;
    return true;
}

const struct knob knob_tracepoints = {
    "tracepoints",
    "up to 32 of SYSTEM:EVENT with commas between, where * matches any text, and each may end in "
    "up "
    "to 6 of /FIELD",
    "", "The kernel's tracepoints to count, with stacks. It takes root.", set_tracepoints};
