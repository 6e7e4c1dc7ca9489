#include "host/report/annotations.h"

#include "host/query/journal.h"
#include "host/report/columns.h"

static struct value *add_row(struct table *table, const struct profile *profile, uint32_t label)
{
    struct value *values = table_add_row(table, 0)->values;
    *values = value_text(g_strdup(label ? profile_label(profile, label)->name : "[none]"));
    return values + 1;
}

static void add_task(struct table *table, const struct query *query, uint32_t label,
                     const uint64_t *weights, const struct journal_name *name, uint64_t total)
{
    struct value *values =
        columns_fill_metrics(add_row(table, query->profile, label), query->profile, weights);
    *values++ = value_percent(weights ? weights[query_lead(query)] : 0, total);
    *values++ = value_of_ns(name ? name->total_ns : VALUE_UNKNOWN);
    *values = value_number(VALUE_COUNT, name ? name->lengths_ns->len : VALUE_UNKNOWN);
}

struct table *annotations_tabulate_tasks(const struct query *query)
{
    const struct profile *profile = query->profile;
    const struct dimension *by = dimension_find("task", NULL);
    struct table *table = table_new();
    table_add_column(table, by->attributes[0].title, COLUMN_KEY);
    columns_add_metrics(table, query, "");
    table_add_column(table, "Share", COLUMN_MAIN);
    table_add_column(table, "Task Time", COLUMN_MAIN);
    table_add_column(table, "Task Count", COLUMN_MAIN);
    g_autoptr(GArray) names = journal_names(query, PB__JOURNAL__KIND__TASK);
    g_autofree const struct journal_name **unlisted =
        g_new0(const struct journal_name *, profile->labels->len);
    for (size_t i = 0; i < names->len; i++)
        unlisted[g_array_index(names, struct journal_name, i).label] =
            &g_array_index(names, struct journal_name, i);
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    uint64_t total = query_total(query, query_lead(query));
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        uint32_t label = by->key(profile, &group->point);
        add_task(table, query, label, group->weights, g_steal_pointer(&unlisted[label]), total);
    }
    // A task that sleeps or is brief may have no sample.
    for (size_t i = 0; i < names->len && !query_filters_on(query, ~POINT_THREAD); i++) {
        const struct journal_name *name = &g_array_index(names, struct journal_name, i);
        if (unlisted[name->label])
            add_task(table, query, name->label, NULL, name, total);
    }
    return table;
}

static void add_lengths(struct outline *outline, const struct query *query, Pb__Journal__Kind kind,
                        size_t limit)
{
    static const double percents[] = {50, 90, 99, 100};
    bool are_frames = kind == PB__JOURNAL__KIND__FRAME;
    g_autoptr(GArray) names = journal_names(query, kind);
    if (!names->len)
        return;
    struct table *table = table_of_titles((const char *[]){
        are_frames ? "Frame Domain" : "Task", are_frames ? "Frame Time" : "Task Time",
        are_frames ? "Frame Count" : "Task Count", "Median", "90th Percentile", "99th Percentile",
        "Longest", NULL});
    for (size_t i = 0; i < names->len; i++) {
        const struct journal_name *name = &g_array_index(names, struct journal_name, i);
        struct value *values = add_row(table, query->profile, name->label);
        *values++ = value_of_ns(name->total_ns);
        *values++ = value_number(VALUE_COUNT, name->lengths_ns->len);
        for (size_t j = 0; j < G_N_ELEMENTS(percents); j++)
            *values++ = value_of_ns(journal_percentile_ns(name, percents[j]));
    }
    table_limit(table, limit);
    outline_table(outline, are_frames ? "Frames" : "Top Tasks", are_frames ? "frames" : "top_tasks",
                  table);
    outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
}

void annotations_describe(struct outline *outline, const struct query *query, size_t limit)
{
    add_lengths(outline, query, PB__JOURNAL__KIND__TASK, limit);
    add_lengths(outline, query, PB__JOURNAL__KIND__FRAME, limit);
    g_autoptr(GArray) names = journal_names(query, PB__JOURNAL__KIND__MARKER);
    if (!names->len)
        return;
    struct table *table = table_of_titles((const char *[]){"Marker", "First Time", "Count", NULL});
    for (size_t i = 0; i < names->len; i++) {
        const struct journal_name *name = &g_array_index(names, struct journal_name, i);
        struct value *values = add_row(table, query->profile, name->label);
        values[0] = value_of_ns(name->first_ns);
        values[1] = value_number(VALUE_COUNT, name->lengths_ns->len);
    }
    table_limit(table, limit);
    outline_table(outline, "Markers", "markers", table);
    outline_note(outline, query_explain_scope(query, SCOPE_THREADS));
}
