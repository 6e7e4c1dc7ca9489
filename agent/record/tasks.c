#include "agent/record/tasks.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/os/procfs.h"
#include "agent/record/jit_files.h"
#include "agent/record/moved_code.h"
#include "proto/format.h"

enum {
    BUCKETS = 512,
    MAX_SEARCHES = 4, // for moved code, in one process
};

struct process {
    struct process *next;
    uint32_t pid;
    uint32_t thread_count, living_count;
    uint32_t visit;         // the last of tasks_each_process that met it
    uint32_t foreign_count; // of its mappings that are no ELF file's
    bool has_just_execed;   // and mapped nothing yet
    bool was_found;         // in /proc, and tasks_take_found has not said so yet
    char name[TASK_NAME_BYTES];
    struct address_space code;
    struct jit_files jit_files;
};

struct tasks {
    struct batch *batch;
    struct files *files;
    bool owns_python_maps;
    uint32_t visit;
    uint64_t chosen_cpu_ns;
    size_t first_bucket, end_bucket; // of those ever used. A program's numbers lie close together.
    struct process *processes[BUCKETS];
    struct thread *threads[BUCKETS];
};

#define EACH(type, item, table)                                                                    \
    for (size_t bucket = tasks->first_bucket; bucket < tasks->end_bucket; bucket++)                \
        for (struct type * (item) = (table)[bucket]; item; (item) = (item)->next)

struct tasks *tasks_new(struct batch *batch, struct files *files, bool owns_python_maps)
{
    struct tasks *tasks = must_alloc(sizeof *tasks);
    tasks->batch = batch;
    tasks->files = files;
    tasks->owns_python_maps = owns_python_maps;
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    if (tasks)
        tasks_forget_all(tasks);
    free(tasks);
}

static void use_bucket(struct tasks *tasks, size_t bucket)
{
    if (!tasks->end_bucket || bucket < tasks->first_bucket)
        tasks->first_bucket = bucket;
    if (bucket >= tasks->end_bucket)
        tasks->end_bucket = bucket + 1;
}

// The newest entry of a reused number stands first, and hides the old one until that is purged.
static struct process *find_process(const struct tasks *tasks, uint32_t pid)
{
    struct process *process = tasks->processes[pid % BUCKETS];
    while (process && process->pid != pid)
        process = process->next;
    return process;
}

struct thread *tasks_find(const struct tasks *tasks, uint32_t tid)
{
    struct thread *thread = tasks->threads[tid % BUCKETS];
    while (thread && thread->id.tid != tid)
        thread = thread->next;
    return thread;
}

static void end_thread(struct thread *thread)
{
    if (thread && !thread->ended) {
        thread->ended = true;
        thread->process->living_count--;
    }
}

static struct process *add_process(struct tasks *tasks, uint32_t pid, const char *name)
{
    struct process *process = must_alloc(sizeof *process);
    process->pid = pid;
    process->jit_files.removes_map = tasks->owns_python_maps;
    snprintf(process->name, sizeof process->name, "%s", name);
    use_bucket(tasks, pid % BUCKETS);
    process->next = tasks->processes[pid % BUCKETS];
    return tasks->processes[pid % BUCKETS] = process;
}

static struct thread *add_thread(struct tasks *tasks, struct process *process, uint32_t tid,
                                 const char *name)
{
    end_thread(tasks_find(tasks, tid));
    struct thread *thread = must_alloc(sizeof *thread);
    thread->process = process;
    thread->id = (struct task_id){process->pid, tid};
    snprintf(thread->name, sizeof thread->name, "%s", name);
    process->thread_count++;
    process->living_count++;
    use_bucket(tasks, tid % BUCKETS);
    thread->next = tasks->threads[tid % BUCKETS];
    return tasks->threads[tid % BUCKETS] = thread;
}

static Pb__Event event_of(Pb__Event__Kind kind, uint64_t time_ns, struct task_id id)
{
    Pb__Event event = PB__EVENT__INIT;
    event.kind = kind;
    event.time_ns = time_ns;
    event.pid = id.pid;
    event.tid = id.tid;
    return event;
}

static void state_name(struct tasks *tasks, Pb__Event__Kind kind, uint64_t time_ns,
                       struct task_id id, char *name)
{
    Pb__Event event = event_of(kind, time_ns, id);
    event.name = name;
    batch_add_event(tasks->batch, &event);
}

static void state_mapping(struct tasks *tasks, uint32_t pid, const struct mapping *mapping)
{
    Pb__Event event = event_of(PB__EVENT__KIND__MAP, 0, (struct task_id){pid, 0});
    event.runtime_addr = mapping->runtime_addr;
    event.size_bytes = mapping->size_bytes;
    event.file_offset = mapping->file_offset;
    event.file = mapping->file;
    files_mention(tasks->files, mapping->file);
    batch_add_event(tasks->batch, &event);
}

static void put_mapping(struct tasks *tasks, struct process *process, const struct mapping *mapping)
{
    address_space_map(&process->code, mapping);
    state_mapping(tasks, process->pid, mapping);
}

// A JIT compiler maps code all the time, so only the first few of its mappings are looked into.
static bool may_have_moved(const struct tasks *tasks, struct process *process,
                           const struct mapping *mapping, const struct mapping *known)
{
    return !files_has_code(tasks->files, mapping->file) &&
           ((known && files_has_code(tasks->files, known->file)) ||
            (process->foreign_count < MAX_SEARCHES && ++process->foreign_count));
}

static void add_mapping(void *context, const struct mapped_file *mapped, uint64_t file_offset)
{
    struct tasks *tasks = context;
    uint32_t file = files_intern(tasks->files, mapped, &file_offset);
    struct mapping mapping = {mapped->runtime_addr, mapped->size_bytes, file_offset, file},
                   original;
    struct process *process = find_process(tasks, mapped->pid);
    const struct mapping *known = address_space_find(&process->code, mapping.runtime_addr);
    if (known && known->runtime_addr == mapping.runtime_addr &&
        known->size_bytes == mapping.size_bytes && known->file_offset == file_offset &&
        known->file == mapping.file)
        return;
    bool has_moved = mapped->path[0] != '[' && may_have_moved(tasks, process, &mapping, known) &&
                     moved_code_find(tasks->files, mapped, &original);
    put_mapping(tasks, process, &mapping);
    process->has_just_execed = false;
    if (has_moved)
        put_mapping(tasks, process, &original);
    else
        jit_files_notice(&process->jit_files, mapped->pid, mapping.file ? mapped->path : NULL,
                         tasks->batch);
}

static struct thread *read_from_proc(struct tasks *tasks, struct task_id id,
                                     struct process *process)
{
    char name[TASK_NAME_BYTES] = INTERRUPTS_NAME;
    struct procfs_stat stat = {.is_exiting = true};
    procfs_read_stat(id.pid, id.tid, &stat);
    Pb__Event event = event_of(PB__EVENT__KIND__PROCESS, 0, (struct task_id){id.pid, 0});
    event.is_ending = stat.is_exiting;
    event.name = name;
    if (!process) {
        if (id.pid != INTERRUPTS_TID)
            procfs_read_name(id.pid, id.pid, name);
        process = add_process(tasks, id.pid, name);
        process->was_found = true;
        batch_add_event(tasks->batch, &event);
        procfs_each_mapping(id.pid, false, add_mapping, tasks);
    }
    struct thread *thread =
        add_thread(tasks, process, id.tid, id.pid == INTERRUPTS_TID ? name : stat.name);
    event.kind = PB__EVENT__KIND__THREAD;
    event.tid = id.tid;
    event.name = thread->name;
    batch_add_event(tasks->batch, &event);
    // No record of its end may be left to come.
    if (stat.is_exiting)
        end_thread(thread);
    return thread;
}

struct thread *tasks_discover(struct tasks *tasks, struct task_id id)
{
    struct thread *thread = tasks_find(tasks, id.tid);
    return thread && thread->id.pid == id.pid
               ? thread
               : read_from_proc(tasks, id, find_process(tasks, id.pid));
}

void tasks_discover_new(struct tasks *tasks, struct task_id id)
{
    const struct thread *thread = tasks_find(tasks, id.tid);
    struct process *process = find_process(tasks, id.pid);
    if (!thread || thread->ended || thread->id.pid != id.pid)
        read_from_proc(tasks, id, process && process->living_count ? process : NULL);
}

void tasks_fork(struct tasks *tasks, uint64_t time_ns, struct task_id child, struct task_id parent)
{
    // While attaching, a thread can be read from /proc first, or be announced by two events.
    const struct thread *known = tasks_find(tasks, child.tid);
    if (known && !known->ended && known->process->pid == child.pid)
        return;
    struct thread *forker = tasks_discover(tasks, parent);
    struct process *process = forker->process;
    if (child.pid != parent.pid) {
        process = add_process(tasks, child.pid, forker->process->name);
        address_space_copy(&process->code, &forker->process->code);
        process->jit_files.names = jit_names_inherit(forker->process->jit_files.names);
    }
    struct thread *thread = add_thread(tasks, process, child.tid, forker->name);
    thread->was_born = true;
    thread->cpu.scheduler_then_ns = 1;
    thread->clock.owner = forker->clock.owner;
    forker->clock.has_forked = true;
    Pb__Event event = event_of(PB__EVENT__KIND__FORK, time_ns, child);
    event.parent_pid = parent.pid;
    event.parent_tid = parent.tid;
    batch_add_event(tasks->batch, &event);
}

void tasks_exec(struct tasks *tasks, uint64_t time_ns, uint32_t pid, const char *name)
{
    // A thread other than the first that calls exec loses its number without an exit record.
    const struct process *old = find_process(tasks, pid);
    struct thread *leader = tasks_find(tasks, pid);
    if (old && old->has_just_execed && old->living_count)
        return;
    bool has_others = old && old->living_count > (leader && !leader->ended);
    if (has_others)
        EACH (thread, thread, tasks->threads)
            if (thread->process == old)
                end_thread(thread);
    if (leader)
        cpu_time_tell(&leader->cpu, pid, tasks->batch);
    bool goes_on = leader && !leader->ended;
    struct thread *thread = add_thread(tasks, add_process(tasks, pid, name), pid, name);
    if (goes_on) {
        thread->was_born = leader->was_born;
        thread->cpu.total_ns = leader->cpu.total_ns;
        thread->clock = leader->clock;
    }
    thread->process->has_just_execed = true;
    state_name(tasks, PB__EVENT__KIND__EXEC, time_ns, (struct task_id){pid, pid}, thread->name);
}

void tasks_rename(struct tasks *tasks, uint64_t time_ns, struct task_id id, const char *name)
{
    struct thread *thread = tasks_discover(tasks, id);
    snprintf(thread->name, sizeof thread->name, "%s", name);
    state_name(tasks, PB__EVENT__KIND__NAME, time_ns, id, thread->name);
}

void tasks_exit(struct tasks *tasks, uint64_t time_ns, struct task_id id)
{
    struct thread *thread = tasks_find(tasks, id.tid);
    if (!thread)
        return;
    end_thread(thread);
    cpu_time_tell(&thread->cpu, id.tid, tasks->batch);
    Pb__Event event = event_of(PB__EVENT__KIND__EXIT, time_ns, id);
    batch_add_event(tasks->batch, &event);
}

void tasks_map(struct tasks *tasks, const struct mapped_file *mapped, uint64_t file_offset)
{
    if (find_process(tasks, mapped->pid))
        add_mapping(tasks, mapped, file_offset);
}

void tasks_read_mappings(struct tasks *tasks, uint32_t pid)
{
    if (find_process(tasks, pid))
        procfs_each_mapping(pid, false, add_mapping, tasks);
}

const struct address_space *tasks_code(const struct thread *thread)
{
    return &thread->process->code;
}

struct jit_names **tasks_jit_names(const struct thread *thread)
{
    return &thread->process->jit_files.names;
}

void tasks_disown(const struct thread *thread)
{
    thread->process->jit_files.removes_map = false;
}

bool tasks_has_living(const struct thread *thread)
{
    return thread->process->living_count;
}

bool tasks_take_found(const struct thread *thread)
{
    bool was_found = thread->process->was_found;
    thread->process->was_found = false;
    return was_found;
}

void tasks_each(struct tasks *tasks, tasks_visitor *visit, void *context)
{
    EACH (thread, thread, tasks->threads)
        if (!thread->ended)
            visit(context, thread);
}

void tasks_each_process(struct tasks *tasks, tasks_visitor *visit, void *context)
{
    tasks->visit++;
    EACH (thread, thread, tasks->threads)
        if (!thread->ended && thread->process->visit != tasks->visit) {
            thread->process->visit = tasks->visit;
            visit(context, thread);
        }
}

void tasks_charge(struct tasks *tasks, struct thread *thread, uint64_t cpu_ns, uint64_t begin_ns,
                  uint64_t end_ns)
{
    cpu_time_charge(&thread->cpu, cpu_ns, begin_ns, end_ns);
    tasks->chosen_cpu_ns += thread->role <= ROLE_CHOSEN ? cpu_ns : 0;
}

uint64_t tasks_chosen_cpu_ns(const struct tasks *tasks)
{
    return tasks->chosen_cpu_ns;
}

void tasks_tell_cpu_time(struct tasks *tasks, uint64_t now_ns)
{
    EACH (thread, thread, tasks->threads)
        if (!now_ns || thread->ended || cpu_time_is_due(&thread->cpu, now_ns))
            cpu_time_tell(&thread->cpu, thread->id.tid, tasks->batch);
}

void tasks_follow_code(struct tasks *tasks, bool is_last)
{
    EACH (process, process, tasks->processes)
        if (process == find_process(tasks, process->pid))
            jit_files_follow(&process->jit_files, process->pid, is_last, tasks->batch);
}

void tasks_forget_all(struct tasks *tasks)
{
    EACH (thread, thread, tasks->threads)
        end_thread(thread);
    tasks_purge(tasks);
}

void tasks_purge(struct tasks *tasks)
{
    for (size_t bucket = tasks->first_bucket; bucket < tasks->end_bucket; bucket++)
        for (struct thread **link = &tasks->threads[bucket], *thread; (thread = *link);) {
            if (thread->ended) {
                cpu_time_tell(&thread->cpu, thread->id.tid, tasks->batch);
                *link = thread->next;
                thread->process->thread_count--;
                buffer_release(&thread->gap.rest);
                free(thread->cycles);
                free(thread);
            } else {
                link = &thread->next;
            }
        }
    for (size_t bucket = tasks->first_bucket; bucket < tasks->end_bucket; bucket++)
        for (struct process **link = &tasks->processes[bucket], *process; (process = *link);) {
            if (!process->thread_count) {
                *link = process->next;
                jit_files_close(&process->jit_files, process->pid);
                address_space_release(&process->code);
                free(process);
            } else {
                link = &process->next;
            }
        }
}

void tasks_restate(struct tasks *tasks)
{
    EACH (process, process, tasks->processes) {
        if (process != find_process(tasks, process->pid))
            continue;
        state_name(tasks, PB__EVENT__KIND__PROCESS, 0, (struct task_id){process->pid, 0},
                   process->name);
        for (size_t i = 0; i < address_space_count(&process->code); i++)
            state_mapping(tasks, process->pid, address_space_at(&process->code, i));
    }
    EACH (thread, thread, tasks->threads)
        state_name(tasks, PB__EVENT__KIND__THREAD, 0, thread->id, thread->name);
}
