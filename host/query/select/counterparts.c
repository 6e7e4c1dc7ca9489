#include "host/query/select/counterparts.h"

#define TID_MARK " (TID: "

// A process is taken as its first thread.
struct task {
    uint32_t id;
    bool is_main;
    const char *name, *process_name;
};

static GArray *list_tasks(const struct profile *profile, bool of_processes)
{
    GArray *tasks = g_array_new(false, false, sizeof(struct task));
    for (uint32_t i = 0; i < profile->threads->len; i++) {
        const struct profile_thread *thread = profile_thread(profile, i);
        const struct profile_process *process = profile_process(profile, thread->process);
        struct task task = {thread->tid, thread->tid == process->pid,
                            of_processes ? "" : thread->name, process->name};
        if (!of_processes || task.is_main)
            g_array_append_val(tasks, task);
    }
    return tasks;
}

// The last, since one that calls exec has several.
static const struct task *find_task(const GArray *tasks, uint32_t id)
{
    for (size_t i = tasks->len; i-- > 0;)
        if (g_array_index(tasks, struct task, i).id == id)
            return &g_array_index(tasks, struct task, i);
    return NULL;
}

static bool are_namesakes(const struct task *a, const struct task *b)
{
    return a->is_main == b->is_main && g_str_equal(a->name, b->name) &&
           g_str_equal(a->process_name, b->process_name);
}

static GPtrArray *list_namesakes(const GArray *tasks, const struct task *task)
{
    GPtrArray *namesakes = g_ptr_array_new();
    for (size_t i = 0; i < tasks->len; i++)
        if (are_namesakes(&g_array_index(tasks, struct task, i), task))
            g_ptr_array_add(namesakes, &g_array_index(tasks, struct task, i));
    return namesakes;
}

static uint32_t counterpart_id(const GArray *tasks, const GArray *others, uint32_t id,
                               bool has_name)
{
    const struct task *task = find_task(tasks, id), *same = find_task(others, id);
    if (!task || (same && (!has_name || are_namesakes(task, same))))
        return id;
    g_autoptr(GPtrArray) here = list_namesakes(tasks, task), there = list_namesakes(others, task);
    unsigned place = 0;
    g_ptr_array_find(here, task, &place);
    return place < there->len ? ((struct task *)there->pdata[place])->id : id;
}

static const char *translate(const struct filter *filter, const struct profile *profile,
                             const struct profile *other)
{
    const char *kind = filter->dimension->name, *mark = g_strrstr(filter->value, TID_MARK);
    bool is_process = g_str_equal(kind, "process");
    if (!is_process && !g_str_equal(kind, "thread") && !(mark && g_str_equal(kind, "waker")))
        return filter->value;
    const char *digits = mark ? mark + strlen(TID_MARK) : filter->value;
    char *end;
    uint64_t id = g_ascii_strtoull(digits, &end, 10);
    if (end == digits || id > UINT32_MAX || !g_str_equal(end, mark ? ")" : ""))
        return filter->value;
    g_autoptr(GArray) tasks = list_tasks(profile, is_process),
                      others = list_tasks(other, is_process);
    g_autofree char *value =
        g_strdup_printf("%.*s%u%s", (int)(digits - filter->value), filter->value,
                        counterpart_id(tasks, others, id, mark), end);
    return g_string_chunk_insert_const(other->texts, value);
}

struct filter *counterparts_of_filters(const struct query *query, const struct profile *other)
{
    struct filter *filters = g_memdup2(query->filters, query->filter_count * sizeof *filters);
    for (size_t i = 0; i < query->filter_count; i++)
        filters[i].value = translate(&filters[i], query->profile, other);
    return filters;
}
