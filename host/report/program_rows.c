#include "host/report/program_rows.h"

#include "host/query/programs.h"
#include "host/report/columns.h"

// CPU time, or what a profile without it ranks by.
static uint32_t first_metric(const struct profile *profile)
{
    int metric = profile_find_metric(profile, METRIC_CPU_TIME);
    return metric < 0 ? profile->lead : (uint32_t)metric;
}

static bool is_further(const struct profile *profile, uint32_t metric)
{
    return metric != first_metric(profile) && !profile_metric(profile, metric)->is_of_machine;
}

static struct table *new_table(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct table *table = table_of_titles((const char *[]){"Process Name", NULL});
    columns_add_metric(table, query, first_metric(profile), "");
    table_add_sum_column(table, "Process Count");
    table_add_sum_column(table, "Starts");
    for (uint32_t i = 0; i < profile->metrics->len; i++)
        if (is_further(profile, i))
            columns_add_metric(table, query, i, "");
    table_add_sum_column(table, "Share");
    return table;
}

static bool is_shown(const struct profile *profile, const struct program *program)
{
    for (uint32_t i = 0; i < profile->metrics->len; i++)
        if (program->total[i] && !profile_metric(profile, i)->is_of_machine)
            return true;
    return false;
}

// Returns the values after those of new_table. Nobody has counted the processes behind a stand-in.
static struct value *add_row(struct table *table, const struct query *query,
                             const struct program *program, unsigned depth, double whole)
{
    const struct profile *profile = query->profile;
    struct value *values = table_add_row(table, depth)->values;
    uint32_t first = first_metric(profile);
    bool is_counted = program->processes || *program->name != '[';
    *values++ = value_text(g_strdup(*program->name ? program->name : FUNCTION_UNKNOWN));
    *values++ = columns_metric_value(profile, program->total, first);
    *values++ = value_number(VALUE_COUNT, is_counted ? program->processes : VALUE_UNKNOWN);
    *values++ = value_number(VALUE_COUNT, is_counted ? program->starts : VALUE_UNKNOWN);
    for (uint32_t i = 0; i < profile->metrics->len; i++)
        if (is_further(profile, i))
            *values++ = columns_metric_value(profile, program->total, i);
    *values++ = value_percent(program->total[query_lead(query)], whole);
    return values;
}

// What a process moves between its last reading and its end shows only in a row of brief children.
static void doubt_storage(struct table *table, const struct profile *profile,
                          const struct programs *programs, const struct program *program)
{
    for (size_t i = 0; i < table->columns->len && program->has_ended; i++) {
        const char *title = table_column(table, i)->title;
        int metric = g_str_equal(title, METRIC_STORAGE_READ_BYTES) ||
                             g_str_equal(title, METRIC_STORAGE_WRITE_BYTES)
                         ? profile_find_metric(profile, title)
                         : -1;
        for (size_t j = 0; metric >= 0 && !program->total[metric] && j < programs->all->len; j++)
            if (programs_at(programs, j)->total[metric] &&
                strstr(programs_at(programs, j)->name, BRIEF_CHILDREN))
                table_row(table, table->rows->len - 1)->values[i].number = VALUE_UNKNOWN;
    }
}

struct table *program_rows_by_name(const struct query *query)
{
    struct table *table = new_table(query);
    owned(programs) programs = programs_by_name(query);
    double whole = columns_lead_total(query, programs->groups);
    for (size_t i = 0; i < programs->all->len; i++) {
        if (!is_shown(query->profile, programs_at(programs, i)))
            continue;
        add_row(table, query, programs_at(programs, i), 0, whole);
        doubt_storage(table, query->profile, programs, programs_at(programs, i));
    }
    return table;
}

struct walk {
    struct table *table;
    const struct query *query;
    struct programs *programs;
    GPtrArray *order; // by parent, then heaviest first
};

static int compare_siblings(const void *a, const void *b, void *query)
{
    const struct program *first = *(struct program *const *)a,
                         *second = *(struct program *const *)b;
    return first->parent != second->parent
               ? (first->parent < second->parent ? -1 : 1)
               : query_compare_weights(query, first->total, second->total);
}

// `firsts` has the place of each one's first child in the order. A lineage's depth is bounded.
static void add_descendants(const struct walk *walk, const uint32_t *firsts, uint32_t parent,
                            unsigned depth)
{
    const struct profile *profile = walk->query->profile;
    uint32_t first = first_metric(profile);
    for (size_t i = firsts[parent]; i < walk->order->len; i++) {
        const struct program *child = walk->order->pdata[i];
        if (child->parent != parent)
            return;
        if (!is_shown(profile, child))
            continue;
        *add_row(walk->table, walk->query, child, depth,
                 programs_at(walk->programs, 0)->total[query_lead(walk->query)]) =
            value_of_metric(profile_metric(profile, first),
                            child->own ? child->own->weights[first] : 0);
        add_descendants(walk, firsts, child - programs_at(walk->programs, 0), depth + 1);
    }
}

struct table *program_rows_as_tree(const struct query *query)
{
    owned(programs) programs = programs_by_lineage(query);
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    struct walk walk = {new_table(query), query, programs, order};
    walk.table->is_tree = walk.table->indents = true;
    columns_add_metric(walk.table, query, first_metric(query->profile), ":Self");
    for (size_t i = 1; i < programs->all->len; i++)
        g_ptr_array_add(order, programs_at(programs, i));
    g_ptr_array_sort_with_data(order, compare_siblings, (void *)query);
    g_autofree uint32_t *firsts = g_new0(uint32_t, programs->all->len);
    for (size_t i = order->len; i-- > 0;)
        firsts[((struct program *)order->pdata[i])->parent] = i;
    add_descendants(&walk, firsts, 0, 0);
    return walk.table;
}
