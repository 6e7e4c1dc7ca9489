// The verdict of a performance snapshot.
#include "host/analysis/snapshot.h"
#include "host/report/summary/sections.h"

static void add_totals(struct outline *outline, const struct query *query)
{
    if (!g_str_equal(profile_target(query->profile, 0)->facts->analysis, "performance-snapshot"))
        return;
    owned(verdict) verdict = snapshot_judge(query);
    outline_fact(outline, 1, "Bound By", "bound_by", value_text(g_strdup(verdict->bound_by)));
    outline_fact(outline, 1, NULL, "next_command", value_text(g_strdup(verdict->command)));
}

const struct section section_snapshot = {add_totals, .metric = METRIC_WAIT_TIME};
