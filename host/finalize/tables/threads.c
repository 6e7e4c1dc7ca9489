#include "host/finalize/tables/threads.h"

#include "proto/format.h"

enum {
    MAX_NAME_BYTES = 256
};

struct threads {
    struct builder *builder;
    GPtrArray *all;
    GHashTable *by_tid;
    GHashTable *process_rows; // by pid
    bool has_bystanders;
    uint32_t launched_pid; // until its exec
    uint32_t machine_row;  // plus 1
};

struct threads *threads_new(struct builder *builder)
{
    struct threads *threads = g_new0(struct threads, 1);
    threads->builder = builder;
    threads->all = g_ptr_array_new_with_free_func(g_free);
    threads->by_tid = g_hash_table_new(NULL, NULL);
    threads->process_rows = g_hash_table_new(NULL, NULL);
    return threads;
}

void threads_free(struct threads *threads)
{
    if (!threads)
        return;
    g_ptr_array_unref(threads->all);
    g_hash_table_unref(threads->by_tid);
    g_hash_table_unref(threads->process_rows);
    g_free(threads);
}

static char *keep_name(struct threads *threads, const char *name)
{
    g_autofree char *cut = g_strndup(name, MAX_NAME_BYTES);
    return builder_text(threads->builder, cut);
}

static uint32_t add_process(struct threads *threads, uint32_t pid, const char *name)
{
    Pb__Process process = PB__PROCESS__INIT;
    process.pid = pid == INTERRUPTS_TID ? 0 : pid;
    process.name = keep_name(threads, name);
    process.is_bystander = process.is_kernel = threads->has_bystanders;
    uint32_t row = builder_add(threads->builder, TABLE_PROCESSES, &process.base);
    g_hash_table_insert(threads->process_rows, GUINT_TO_POINTER(pid), GUINT_TO_POINTER(row));
    return row;
}

static uint32_t find_process(struct threads *threads, uint32_t pid, const char *name_if_new)
{
    void *row;
    if (g_hash_table_lookup_extended(threads->process_rows, GUINT_TO_POINTER(pid), NULL, &row))
        return GPOINTER_TO_UINT(row);
    return add_process(threads, pid, name_if_new);
}

static Pb__Process *process_of(struct threads *threads, uint32_t pid, const char *name_if_new)
{
    return builder_row(threads->builder, TABLE_PROCESSES, find_process(threads, pid, name_if_new));
}

struct thread *threads_known(const struct threads *threads, uint32_t tid)
{
    return g_hash_table_lookup(threads->by_tid, GUINT_TO_POINTER(tid));
}

Pb__Thread *threads_row(const struct threads *threads, const struct thread *thread)
{
    return builder_row(threads->builder, TABLE_THREADS, thread->row);
}

uint32_t threads_row_at(const struct threads *threads, const struct thread *thread,
                        uint64_t time_ns)
{
    const Pb__Thread *row = threads_row(threads, thread);
    return row->continues && time_ns < row->start_ns ? thread->row_before : thread->row;
}

Pb__Process *threads_process(const struct threads *threads, const struct thread *thread)
{
    return builder_row(threads->builder, TABLE_PROCESSES, threads_row(threads, thread)->process);
}

const char *threads_process_name(const struct threads *threads, const struct thread *thread)
{
    return threads_process(threads, thread)->name;
}

void threads_expect_bystanders(struct threads *threads, uint32_t launched_pid)
{
    threads->has_bystanders = true;
    threads->launched_pid = launched_pid;
}

void threads_take_role(struct threads *threads, const struct trace_record *record)
{
    const struct thread *thread = threads_known(threads, record->tid);
    Pb__Process *process = thread ? threads_process(threads, thread) : NULL;
    if (process && threads->has_bystanders)
        process->is_bystander = process->is_sonde =
            record->values[0] != ROLE_CHOSEN || process->pid == threads->launched_pid;
}

bool threads_is_bystander(const struct threads *threads, const struct thread *thread)
{
    return threads->has_bystanders && threads_process(threads, thread)->is_bystander;
}

// Gives `thread`, or a new one if that is NULL, a new row.
static struct thread *add_row(struct threads *threads, struct thread *thread,
                              const Pb__Event *event, const char *name)
{
    Pb__Thread row = PB__THREAD__INIT;
    row.process = find_process(threads, event->pid, name);
    row.tid = event->tid == INTERRUPTS_TID ? 0 : event->tid;
    row.name = keep_name(threads, name);
    row.continues = thread || !row.tid;
    row.start_ns = event->time_ns;
    bool is_new = !thread;
    if (is_new) {
        thread = g_new0(struct thread, 1);
        thread->number = threads->all->len;
        g_ptr_array_add(threads->all, thread);
        g_hash_table_insert(threads->by_tid, GUINT_TO_POINTER(event->tid), thread);
    }
    thread->is_named = false;
    thread->task = 0;
    uint32_t number = builder_add(threads->builder, TABLE_THREADS, &row.base);
    thread->row_before = is_new ? number : thread->row;
    thread->row = number;
    return thread;
}

static void take_fork(struct threads *threads, const Pb__Event *event)
{
    if (event->pid != event->parent_pid) {
        uint32_t parent_row = find_process(threads, event->parent_pid, "");
        const Pb__Process *parent = builder_row(threads->builder, TABLE_PROCESSES, parent_row);
        add_process(threads, event->pid, parent->name);
        Pb__Process *child = process_of(threads, event->pid, "");
        child->is_kernel = parent->is_kernel;
        child->parent = parent_row + 1;
        child->was_started = true;
    }
    const struct thread *parent = threads_known(threads, event->parent_tid);
    add_row(threads, NULL, event, parent ? threads_row(threads, parent)->name : "")->parent =
        parent;
}

static void take_exec(struct threads *threads, struct thread *living, const Pb__Event *event)
{
    if (living)
        threads_row(threads, living)->end_ns = event->time_ns;
    Pb__Process *old = living ? threads_process(threads, living) : NULL;
    add_process(threads, event->pid, event->name);
    struct thread *thread = add_row(threads, living, event, event->name);
    threads_process(threads, thread)->parent = old ? old->parent : 0;
    threads_process(threads, thread)->was_started = !old || old->was_started;
    if (old)
        old->is_replaced = true;
    thread->in_exec = true;
    if (event->pid == threads->launched_pid)
        threads->launched_pid = threads_row(threads, thread)->continues = 0;
}

// A thread's last steps follow the record of its exit, so the agent can meet it again.
static bool is_old_news(const struct threads *threads, const Pb__Event *event)
{
    const struct thread *thread = threads_known(threads, event->tid ?: event->pid);
    return event->is_ending && thread && threads_process(threads, thread)->pid == event->pid;
}

void threads_take_event(struct threads *threads, const Pb__Event *event)
{
    struct thread *thread = threads_known(threads, event->tid);
    struct thread *living = thread && !threads_row(threads, thread)->end_ns ? thread : NULL;
    if (is_old_news(threads, event))
        return;
    switch (event->kind) {
    case PB__EVENT__KIND__PROCESS:
        if (!g_str_equal(process_of(threads, event->pid, event->name)->name, event->name))
            add_process(threads, event->pid, event->name);
        break;
    case PB__EVENT__KIND__THREAD:
        if (!living ||
            threads_row(threads, living)->process != find_process(threads, event->pid, ""))
            add_row(threads, living, event, event->name);
        else if (!living->is_named)
            threads_row(threads, living)->name = keep_name(threads, event->name);
        break;
    case PB__EVENT__KIND__FORK:
        take_fork(threads, event);
        break;
    case PB__EVENT__KIND__EXEC:
        take_exec(threads, living, event);
        break;
    case PB__EVENT__KIND__NAME:
        if (thread && !thread->is_named)
            threads_row(threads, thread)->name = keep_name(threads, event->name);
        break;
    case PB__EVENT__KIND__EXIT:
        if (living)
            threads_row(threads, living)->end_ns = event->time_ns;
        break;
    case PB__EVENT__KIND__MAP:
        if (threads->has_bystanders)
            process_of(threads, event->pid, "")->is_kernel = false;
        break;
    default:
        break;
    }
}

struct thread *threads_find(struct threads *threads, uint32_t tid)
{
    return threads_known(threads, tid)
               ?: add_row(threads, NULL, &(Pb__Event){.pid = tid, .tid = tid}, "");
}

uint32_t threads_add_lane(struct threads *threads, const struct thread *owner, const char *name)
{
    Pb__Thread row = PB__THREAD__INIT;
    row.process = threads_row(threads, owner)->process;
    row.name = keep_name(threads, name);
    row.continues = true;
    return builder_add(threads->builder, TABLE_THREADS, &row.base);
}

static uint32_t add_stand_in(struct threads *threads, const char *name, uint32_t parent)
{
    Pb__Process process = PB__PROCESS__INIT;
    Pb__Thread row = PB__THREAD__INIT;
    row.name = process.name = keep_name(threads, name);
    process.parent = parent;
    row.process = builder_add(threads->builder, TABLE_PROCESSES, &process.base);
    row.continues = true;
    return builder_add(threads->builder, TABLE_THREADS, &row.base);
}

uint32_t threads_machine_row(struct threads *threads)
{
    threads->machine_row = threads->machine_row ?: add_stand_in(threads, MACHINE_NAME, 0) + 1;
    return threads->machine_row - 1;
}

uint32_t threads_add_children(struct threads *threads, const struct thread *owner, const char *name)
{
    return add_stand_in(threads, name, threads_row(threads, owner)->process + 1);
}

struct thread *threads_meet(struct threads *threads, uint32_t pid, uint32_t tid, const char *name)
{
    return threads_known(threads, tid)
               ?: add_row(threads, NULL, &(Pb__Event){.pid = pid, .tid = tid}, name);
}

bool threads_knows_process(const struct threads *threads, uint32_t pid)
{
    return g_hash_table_contains(threads->process_rows, GUINT_TO_POINTER(pid));
}

void threads_set_parent(struct threads *threads, const struct thread *child,
                        const struct thread *parent)
{
    Pb__Process *process = threads_process(threads, child);
    process->parent = process->parent ?: threads_row(threads, parent)->process + 1;
}

uint32_t threads_unknown_row(struct threads *threads)
{
    return threads_find(threads, 0)->row;
}

uint32_t threads_sole_row(struct threads *threads)
{
    return threads->all->len == 1 ? ((struct thread *)threads->all->pdata[0])->row
                                  : threads_unknown_row(threads);
}

bool threads_exist(const struct threads *threads)
{
    return threads->all->len;
}
