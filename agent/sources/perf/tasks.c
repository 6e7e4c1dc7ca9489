// Threads, their names and their mappings. They are followed while sampling is off too.
#include <string.h>

#include "agent/os/procfs.h"
#include "agent/sources/perf/source.h"

static bool is_wanted(const struct perf_context *context)
{
    (void)context;
    return true;
}

static void prepare(struct perf_source *source)
{
    const Pb__Start *start = source->context->start;
    struct perf_event_attr *attr = &source->attr;
    *attr = perf_source_attr(source->context, PERF_COUNT_SW_DUMMY);
    attr->disabled = attr->enable_on_exec = source->context->subject == PERF_FROM_EXEC;
    attr->task = attr->comm = attr->comm_exec = attr->mmap = attr->mmap2 = 1;
    for (size_t i = 0; source_table_is_whole && i < start->n_counters; i++)
        attr->mmap_data |= start->counters[i]->addresses;
}

static bool open_for(struct perf_source *source, int tid)
{
    return perf_source_add_each(source, tid, true);
}

static void take_mapping(struct recorder *recorder, const struct ring_record *record,
                         struct perf_change *change)
{
    struct mapped_file mapped = {.pid = change->pid, .time_ns = record->time_ns};
    mapped.runtime_addr = change->runtime_addr;
    mapped.size_bytes = change->size_bytes;
    mapped.device = cursor_uint(&change->file, 4) << 32;
    mapped.device |= cursor_uint(&change->file, 4);
    mapped.inode = perf_take_u64(&change->file);
    mapped.path = change->name;
    if (source_table_is_whole && record->header.misc & PERF_RECORD_MISC_MMAP_DATA)
        recorder_trace(recorder, &(struct trace_record){TRACE_DATA_MAP,
                                                        change->tid,
                                                        record->time_ns,
                                                        2,
                                                        {mapped.runtime_addr, mapped.size_bytes},
                                                        mapped.path,
                                                        strlen(mapped.path)});
    else // The vDSO has no file, and its offset is an address.
        tasks_map(recorder_tasks(recorder), &mapped,
                  mapped.path[0] == '[' ? 0 : change->file_offset);
}

// The last library that the loader maps marks about the end of a program's start.
static void tell_loading(struct perf_context *context, const struct ring_record *record,
                         bool is_exec)
{
    const struct thread *thread = tasks_find(context->tasks, record->id.tid);
    if (!source_is_on(context->start, AGENT_TASK_SUMS) || !context->on || !thread ||
        thread->id.tid != thread->id.pid)
        return;
    occupancy_charge(perf_occupancy(context, record->cpu, record->time_ns), context->tasks,
                     record->time_ns);
    recorder_trace(context->recorder,
                   &(struct trace_record){TRACE_LOADING, thread->id.tid, record->time_ns, 2,
                                          .values = {is_exec, thread->cpu.total_ns}});
}

static bool traces_states(const struct perf_context *context)
{
    return context->on && source_is_on(context->start, AGENT_WAITS);
}

static void take_exit(struct perf_context *context, const struct ring_record *record,
                      struct task_id id)
{
    struct occupancy *cpu = perf_occupancy(context, record->cpu, record->time_ns);
    // A thread's own events go before it loses the CPU for the last time.
    if (cpu->tid == id.tid)
        occupancy_switch(cpu, context->tasks, context->subject == PERF_ALL_TASKS ? id.tid : 0,
                         record->time_ns);
    if (traces_states(context))
        recorder_event(context->recorder, TRACE_GONE, id.tid, record->time_ns, 0);
    tasks_exit(context->tasks, record->time_ns, id);
    context->exited = tasks_find(context->tasks, id.tid);
    if (context->start->observes && context->subject != PERF_ALL_TASKS && context->exited &&
        !tasks_has_living(context->exited) && !procfs_is_alive(id.pid))
        scope_forget(context->scope, id.pid);
}

static void take_fork(struct perf_context *context, const struct ring_record *record,
                      struct task_id id, struct task_id parent)
{
    tasks_fork(context->tasks, record->time_ns, id, parent);
    struct thread *thread = tasks_find(context->tasks, id.tid);
    perf_assign_role(context, thread, record->time_ns);
    if (thread->role <= ROLE_CHOSEN && !context->born_ns)
        context->born_ns = record->time_ns;
}

// For a launch it is also the first sign that the thread runs.
static void take_exec(struct perf_context *context, const struct ring_record *record,
                      struct task_id id, const char *name)
{
    struct perf_cpu *cpu = &context->cpus[record->cpu];
    if (context->on && context->sees_switches && cpu->is_sampled)
        occupancy_switch(&cpu->occupancy, context->tasks, id.tid, record->time_ns);
    tasks_exec(context->tasks, record->time_ns, id.pid, name);
    tell_loading(context, record, true);
    if (!traces_states(context))
        return;
    struct thread *thread = tasks_discover(context->tasks, id);
    perf_assign_role(context, thread, record->time_ns);
    cpu->is_spared &= thread->role > ROLE_CHOSEN;
    recorder_event(context->recorder, TRACE_RUN, id.tid, record->time_ns, record->cpu + 1);
    thread->notes = (struct thread_notes){THREAD_RUNNING, TRACE_RUN, .last_cpu = record->cpu + 1};
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct perf_context *context = source->context;
    unsigned type = record->header.type;
    struct perf_change change;
    if (!perf_record_change(&record->header, &change))
        return;
    struct task_id id = {change.pid, change.tid}, parent = {change.parent_pid, change.parent_tid};
    if (type == PERF_RECORD_FORK && id.pid != parent.pid)
        scope_fork(context->scope, id.pid, parent.pid);
    if (type == PERF_RECORD_COMM && id.pid == id.tid)
        scope_rename(context->scope, id.pid, change.name);
    if (!scope_has(context->scope, id.pid))
        return;
    if (type == PERF_RECORD_FORK)
        take_fork(context, record, id, parent);
    else if (type == PERF_RECORD_EXIT)
        take_exit(context, record, id);
    else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
        take_exec(context, record, id, change.name);
    else if (type == PERF_RECORD_COMM)
        tasks_rename(context->tasks, record->time_ns, id, change.name);
    else if (type == PERF_RECORD_MMAP2)
        take_mapping(context->recorder, record, &change);
    if (type == PERF_RECORD_MMAP2 && !(record->header.misc & PERF_RECORD_MISC_MMAP_DATA) &&
        change.name[0] == '/' && change.name[1] != '/')
        tell_loading(context, record, false);
}

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)time_ns;
    recorder_losses(source->context->recorder)->metadata += count;
    source->context->has_lost_tasks = true;
    tasks_forget_all(source->context->tasks);
}

const struct perf_source_kind perf_task_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct perf_event),
    .ring_bytes = 256 << 10,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .ignores_pauses = true,
    .take = take,
    .lose = lose,
};
