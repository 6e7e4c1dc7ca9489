#include "host/query/programs.h"

#include "host/base/pair_map.h"

static void clear_program(void *program)
{
    g_free(((struct program *)program)->total);
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;
    g_array_unref(programs->all);
    g_ptr_array_unref(programs->groups);
    g_free(programs);
}

static struct programs *programs_new(const struct query *query, const char *grouping)
{
    const struct dimension *by = dimension_find(grouping, NULL);
    struct programs programs = {g_array_new(false, true, sizeof(struct program)),
                                query_groups(query, &by, 1)};
    g_array_set_clear_func(programs.all, clear_program);
    return g_memdup2(&programs, sizeof programs);
}

// Without `by_name`, by lineage.
static void count_processes(const struct query *query, struct programs *programs,
                            GHashTable *by_name)
{
    const struct profile *profile = query->profile;
    g_autofree bool *is_counted = g_new0(bool, profile->processes->len + 1);
    struct pair_map named = {0}; // by process number and program
    int64_t end_ns = query->end_ns ?: INT64_MAX;
    for (uint32_t i = 0; i < profile->threads->len; i++) {
        const struct profile_thread *thread = profile_thread(profile, i);
        const struct profile_process *process = profile_process(profile, thread->process);
        if (is_counted[process->first_row] || process->is_prelude || process->is_bystander ||
            !process->pid || thread->end_ns < query->begin_ns || thread->start_ns >= end_ns ||
            !query_admits(query, &(struct point){.thread = i}, POINT_THREAD))
            continue;
        is_counted[process->first_row] = true;
        size_t row = by_name ? GPOINTER_TO_SIZE(g_hash_table_lookup(by_name, process->name))
                             : process->lineage + 1;
        if (!row)
            continue;
        programs_at(programs, row - 1)->has_ended |=
            thread->end_ns < profile_target(profile, process->target)->end_ns;
        // It may have called exec, and kept its name.
        bool added;
        pair_map_slot(&named, (uint64_t)process->target << 32 | process->pid, row, &added);
        if (!added && thread->continues)
            continue;
        programs_at(programs, row - 1)->processes++;
        programs_at(programs, row - 1)->starts += process->was_started &&
                                                  thread->tid == process->pid &&
                                                  thread->start_ns >= query->begin_ns;
    }
    pair_map_release(&named);
}

struct programs *programs_by_name(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct programs *programs = programs_new(query, "process-name");
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < programs->groups->len; i++) {
        struct group *group = programs->groups->pdata[i];
        struct program program = {
            .name = profile_process_of(profile, group->point.thread)->name,
            .own = group,
            .total = g_memdup2(group->weights, profile->metrics->len * sizeof(uint64_t))};
        g_hash_table_insert(by_name, (void *)program.name,
                            GSIZE_TO_POINTER(g_array_append_val(programs->all, program)->len));
    }
    count_processes(query, programs, by_name);
    return programs;
}

struct programs *programs_by_lineage(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct programs *programs = programs_new(query, "process-tree");
    for (uint32_t i = 0; i < profile->lineages->len; i++) {
        const struct profile_lineage *lineage = profile_lineage(profile, i);
        struct program program = {lineage->parent, lineage->name,
                                  .total = g_new0(uint64_t, profile->metrics->len)};
        g_array_append_val(programs->all, program);
    }
    for (size_t i = 0; i < programs->groups->len; i++) {
        struct group *group = programs->groups->pdata[i];
        programs_at(programs, profile_process_of(profile, group->point.thread)->lineage)->own =
            group;
    }
    for (size_t i = programs->all->len; i-- > 0;) {
        struct program *program = programs_at(programs, i);
        for (size_t j = 0; j < profile->metrics->len; j++) {
            program->total[j] += program->own ? program->own->weights[j] : 0;
            programs_at(programs, program->parent)->total[j] += i ? program->total[j] : 0;
        }
    }
    count_processes(query, programs, NULL);
    return programs;
}
