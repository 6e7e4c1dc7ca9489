// What /proc counts for each process and, where nothing is sampled, for each thread.
//
// A parent's counts take in those of each child that it reaps. What was seen of the child is taken
// out again, which leaves the children that lived too briefly to be seen.
#include "host/finalize/sources/sums.h"
#include "host/finalize/sources/system/series.h"

// The kernel rounds two counts down to a tick each.
#define ROUNDING_NS 3e7

enum count {
    READ_BYTES, // these three have metrics of this source's
    WRITTEN_BYTES,
    MAJOR_FAULTS,
    CPU_NS,
    CHILDREN_NS,
    DELAY_NS,
    OWN_READ_BYTES, // of its living threads
    OWN_WRITTEN_BYTES,
    COUNTS,
};

enum {
    MAX_ANCESTORS = 64
};

static const enum count inherited[] = {READ_BYTES, WRITTEN_BYTES, CHILDREN_NS};

static const struct metric_row metrics[] = {
    [READ_BYTES] = {METRIC_STORAGE_READ_BYTES, UNIT_BYTES, false, true, 5},
    [WRITTEN_BYTES] = {METRIC_STORAGE_WRITE_BYTES, UNIT_BYTES, false, true, 5},
    [MAJOR_FAULTS] = {METRIC_MAJOR_FAULTS, UNIT_COUNT, false, true, 10},
};

// A process or a thread.
struct task {
    uint32_t pid, tid, parent_pid; // the second is 0 for a process
    uint64_t start_ticks, resident_bytes;
    char name[16];
    bool is_agent, is_gone, has_grown, is_lone_reaper;
    bool has_reaped; // in this round
    uint64_t reaping_mark;
    uint64_t counts[COUNTS];
    double pending[COUNTS]; // not yet in the profile. Below 0, a reaped child's has yet to arrive.
    double awaited[COUNTS]; // what had yet to at the last round
    uint32_t children_row, family_row; // plus 1
};

struct task_counts {
    const struct finalize_context *context;
    uint32_t first_metric;
    GHashTable *processes, *threads; // by number
    GHashTable *changed;             // in this round or the last
    uint64_t rounds, round_ns, span_ns;
    bool is_unsampled, has_storage, has_delays;
    bool has_forked; // the launched application
};

static void *task_counts_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || started->n_metrics)
        return NULL;
    struct task_counts all = {context,
                              metrics_add(context->builder, metrics, G_N_ELEMENTS(metrics)),
                              g_hash_table_new_full(NULL, NULL, NULL, g_free),
                              g_hash_table_new_full(NULL, NULL, NULL, g_free),
                              g_hash_table_new(NULL, NULL),
                              .is_unsampled = g_str_equal(started->sampler, SAMPLER_NONE)};
    return g_memdup2(&all, sizeof all);
}

static void task_counts_close(void *self)
{
    struct task_counts *all = self;
    g_hash_table_unref(all->processes);
    g_hash_table_unref(all->threads);
    g_hash_table_unref(all->changed);
    g_free(all);
}

static struct task *find(GHashTable *tasks, uint32_t number)
{
    return g_hash_table_lookup(tasks, GUINT_TO_POINTER(number));
}

static struct task *find_or_add(struct task_counts *all, GHashTable *tasks,
                                const struct trace_record *record)
{
    struct task *task = find(tasks, record->tid);
    if (!task)
        g_hash_table_insert(tasks, GUINT_TO_POINTER(record->tid), task = g_new0(struct task, 1));
    g_hash_table_add(all->changed, task);
    return task;
}

static char *launched_name(const struct task_counts *all)
{
    const Pb__Header *header = all->context->account->header;
    return g_path_get_basename(header->n_argv ? header->argv[0] : FUNCTION_UNKNOWN);
}

// In the first round the application has yet to call exec, and has the agent's name.
static void take_name(const struct task_counts *all, struct task *task,
                      const struct trace_record *record)
{
    g_autofree char *name = all->rounds == 1 && record->tid == all->context->account->started->pid
                                ? launched_name(all)
                                : g_strndup(record->text, record->text_bytes);
    g_strlcpy(task->name, name, sizeof task->name);
}

// What was there in the first round is from before the run. Returns how much it has risen.
static double take_count(const struct task_counts *all, struct task *task, enum count which,
                         uint64_t count)
{
    double rise = all->span_ns && count > task->counts[which] ? count - task->counts[which] : 0;
    task->counts[which] = count;
    task->pending[which] += rise;
    return rise;
}

// A whole line of them may end within a round, and their counts all go to the nearest that lives.
static void take_end(struct task_counts *all, struct task *child)
{
    struct task *parent = child->is_gone ? NULL : find(all->processes, child->parent_pid);
    for (int i = 0; i < MAX_ANCESTORS && parent && parent->is_gone; i++)
        parent = find(all->processes, parent->parent_pid);
    child->is_gone = true;
    g_hash_table_add(all->changed, child);
    if (!parent || !all->span_ns)
        return;
    g_hash_table_add(all->changed, parent);
    for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++)
        parent->pending[inherited[i]] -=
            child->counts[inherited[i]] - MIN(child->pending[inherited[i]], 0);
    parent->pending[CHILDREN_NS] -= child->counts[CPU_NS] - MIN(child->pending[CPU_NS], 0);
}

// Without a sampler, nothing else tells of a start or an end.
static void announce(const struct task_counts *all, const struct task *task, Pb__Event__Kind kind,
                     uint64_t time_ns)
{
    Pb__Event event = PB__EVENT__INIT;
    event.kind = kind;
    event.pid = event.tid = task->pid;
    event.name = (char *)task->name;
    event.time_ns = time_ns;
    if (all->is_unsampled && !task->is_agent)
        threads_take_event(all->context->threads, &event);
}

static void take_process(struct task_counts *all, const struct trace_record *record)
{
    struct task *task = find_or_add(all, all->processes, record);
    bool is_another = !task->pid || task->is_gone || task->start_ticks != record->values[1];
    if (is_another && task->pid)
        take_end(all, task);
    if (is_another)
        *task = (struct task){.pid = record->tid, .start_ticks = record->values[1]};
    task->parent_pid = record->values[0];
    task->is_agent = record->values[6];
    task->has_grown |= task->resident_bytes != record->values[5];
    task->resident_bytes = record->values[5];
    take_name(all, task, record);
    take_count(all, task, CPU_NS, record->values[2]);
    take_count(all, task, CHILDREN_NS, record->values[3]);
    take_count(all, task, MAJOR_FAULTS, record->values[4]);
    if (is_another && all->rounds > 1)
        announce(all, task, PB__EVENT__KIND__EXEC, all->round_ns - all->span_ns);
}

// What a thread reports is taken out of its process's time.
static void take_thread(struct task_counts *all, const struct trace_record *record)
{
    struct task *task = find_or_add(all, all->threads, record),
                *process = find(all->processes, record->values[0]);
    if (task->pid != record->values[0] || record->values[1] < task->counts[CPU_NS])
        *task = (struct task){.pid = record->values[0], .tid = record->tid};
    take_name(all, task, record);
    double used_ns = take_count(all, task, CPU_NS, record->values[1]);
    take_count(all, task, DELAY_NS, record->values[2]);
    all->has_delays |= record->values[2];
    if (process)
        process->pending[CPU_NS] -= used_ns;
}

// With its ancestors. What the agent has reaped is the application's.
static struct thread *leader_of(const struct task_counts *all, const struct task *process)
{
    struct threads *threads = all->context->threads;
    if (process->is_agent) {
        g_autofree char *name = launched_name(all);
        uint32_t pid = all->context->account->started->pid;
        return threads_meet(threads, pid, pid, name);
    }
    struct thread *leader = threads_meet(threads, process->pid, process->pid, process->name),
                  *child = leader;
    for (int i = 0; i < MAX_ANCESTORS && (process = find(all->processes, process->parent_pid)) &&
                    !process->is_agent;
         i++) {
        struct thread *parent = threads_meet(threads, process->pid, process->pid, process->name);
        threads_set_parent(threads, child, parent);
        child = parent;
    }
    return leader;
}

static void add_pending(const struct task_counts *all, struct task *task, enum count which,
                        uint32_t row, int metric)
{
    const struct finalize_context *context = all->context;
    if (task->pending[which] <= 0 || metric < 0)
        return;
    sums_add_span(context, (struct sample_row){
                               all->round_ns, MIN(task->pending[which], (double)INT64_MAX), row,
                               stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED), metric,
                               .span_ns = all->span_ns});
    task->pending[which] = 0;
}

static void settle_thread(const struct task_counts *all, struct task *task)
{
    const struct finalize_context *context = all->context;
    const struct task *process = find(all->processes, task->pid);
    if (!process || (task->pending[CPU_NS] <= 0 && task->pending[DELAY_NS] <= 0))
        return;
    leader_of(all, process);
    uint32_t row = threads_meet(context->threads, task->pid, task->tid, task->name)->row;
    add_pending(all, task, CPU_NS, row, metrics_find(context->builder, METRIC_CPU_TIME));
    add_pending(all, task, DELAY_NS, row, metrics_find(context->builder, METRIC_RUN_DELAY));
}

static uint32_t children_row(const struct task_counts *all, struct task *task,
                             const struct thread *leader)
{
    if (!task->children_row) {
        g_autofree char *name = g_strdup_printf("[" BRIEF_CHILDREN " of %s]", task->name);
        task->children_row = threads_add_children(all->context->threads, leader, name) + 1;
    }
    return task->children_row - 1;
}

// For bytes that may be a child's, or those of a thread of its own that has ended.
static uint32_t family_row(const struct task_counts *all, struct task *task,
                           const struct thread *leader)
{
    if (!task->family_row) {
        g_autofree char *parent = task->is_agent ? launched_name(all) : g_strdup(task->name),
                        *name = g_strdup_printf("[%s or its " BRIEF_CHILDREN "]", parent);
        task->family_row = threads_add_children(all->context->threads, leader, name) + 1;
    }
    return task->family_row - 1;
}

static void settle_storage(const struct task_counts *all, struct task *task,
                           const struct thread *leader)
{
    bool is_shared = task->is_agent ? all->has_forked : task->is_lone_reaper || task->has_reaped;
    task->has_reaped = false;
    for (enum count which = READ_BYTES; which <= WRITTEN_BYTES; which++) {
        double *own = &task->pending[OWN_READ_BYTES + which];
        double of_children =
            is_shared ? MAX(task->pending[which] - (task->is_agent ? 0 : *own), 0) : 0;
        *own = 0;
        task->pending[which] -= of_children;
        add_pending(all, task, which, leader->row, all->first_metric + which);
        task->pending[which] += of_children;
        if (of_children)
            add_pending(all, task, which,
                        (task->is_lone_reaper ? children_row : family_row)(all, task, leader),
                        all->first_metric + which);
    }
}

// Of the threads that have ended, and of the children.
static void settle_cpu(const struct task_counts *all, struct task *task,
                       const struct thread *leader)
{
    int metric = metrics_find(all->context->builder, METRIC_CPU_TIME);
    if (task->pending[CPU_NS] > ROUNDING_NS)
        add_pending(all, task, CPU_NS, leader->row, metric);
    if (task->pending[CHILDREN_NS] > 0)
        add_pending(all, task, CHILDREN_NS,
                    task->is_agent ? leader->row : children_row(all, task, leader), metric);
}

static void settle_process(const struct task_counts *all, struct task *task)
{
    const struct finalize_context *context = all->context;
    bool has_work = task->has_grown || threads_known(context->threads, task->pid);
    for (enum count which = 0; which < COUNTS; which++)
        has_work |= task->pending[which] > 0;
    if (!has_work || (task->is_agent && !context->account->started->pid))
        return;
    const struct thread *leader = leader_of(all, task);
    settle_storage(all, task, leader);
    add_pending(all, task, MAJOR_FAULTS, leader->row, all->first_metric + MAJOR_FAULTS);
    if (all->is_unsampled)
        settle_cpu(all, task, leader);
    if (task->has_grown)
        builder_add_entry(context->builder, PB__JOURNAL__KIND__RSS_BYTES, all->round_ns,
                          leader->row, 0, task->resident_bytes);
    task->has_grown = false;
    if (task->is_gone)
        announce(all, task, PB__EVENT__KIND__EXIT, all->round_ns);
}

// A round is settled when the next begins, since by then the records of its new tasks have come.
// A child's counts may reach its parent a round late. If nobody waits for it, they never do.
static void settle(struct task_counts *all)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, all->changed);
    for (struct task *task; g_hash_table_iter_next(&each, (void **)&task, NULL);) {
        (task->tid ? settle_thread : settle_process)(all, task);
        bool awaits = false;
        for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++) {
            double *pending = &task->pending[inherited[i]], *awaited = &task->awaited[inherited[i]];
            *pending = *awaited < 0 && *pending <= *awaited ? *pending - *awaited : *pending;
            awaits |= (*awaited = MIN(*pending, 0)) < 0;
        }
        if (!awaits)
            g_hash_table_iter_remove(&each);
    }
}

static void take_record(void *self, const struct source_record *seen)
{
    struct task_counts *all = self;
    const struct trace_record *record = seen->record;
    struct task *process = record->kind == TRACE_STORAGE_COUNTS || record->kind == TRACE_COUNTS_END
                               ? find(all->processes, record->tid)
                               : NULL;
    if (record->kind == TRACE_ROUND) {
        settle(all);
        all->span_ns = all->rounds++ && !seen->is_paused
                           ? record->time_ns - MIN(all->round_ns, record->time_ns)
                           : 0;
        all->round_ns = record->time_ns;
    } else if (record->kind == TRACE_PROCESS_COUNTS && record->tid && all->rounds) {
        take_process(all, record);
    } else if (record->kind == TRACE_THREAD_COUNTS && record->tid && all->rounds) {
        take_thread(all, record);
    } else if (process && record->kind == TRACE_COUNTS_END) {
        take_end(all, process);
    } else if (process) {
        all->has_storage = true;
        g_hash_table_add(all->changed, process);
        take_count(all, process, READ_BYTES, record->values[0]);
        take_count(all, process, WRITTEN_BYTES, record->values[1]);
        take_count(all, process, OWN_READ_BYTES, record->values[2]);
        take_count(all, process, OWN_WRITTEN_BYTES, record->values[3]);
        process->is_lone_reaper = record->values[4];
        process->has_reaped = all->span_ns && record->values[5] != process->reaping_mark;
        process->reaping_mark = record->values[5];
        all->has_forked |= record->values[5] && record->tid == all->context->account->started->pid;
    }
}

static void expect_event(void *self, const Pb__Event *event)
{
    struct task_counts *all = self;
    all->has_forked |= event->kind == PB__EVENT__KIND__FORK && event->pid != event->parent_pid &&
                       event->parent_pid == all->context->account->started->pid;
}

static void finish(void *self, Pb__Target *target)
{
    struct task_counts *all = self;
    struct builder *builder = all->context->builder;
    settle(all);
    // Those that were only sampled have not changed since.
    GHashTableIter each;
    g_hash_table_iter_init(&each, all->processes);
    for (struct task *task; g_hash_table_iter_next(&each, NULL, (void **)&task);)
        if (!task->is_agent && !task->is_gone &&
            threads_knows_process(all->context->threads, task->pid))
            leader_of(all, task);
    for (enum count which = READ_BYTES; which <= WRITTEN_BYTES && !all->has_storage; which++)
        metrics_withdraw(builder, all->first_metric + which,
                         "it takes a kernel with CONFIG_TASK_IO_ACCOUNTING");
    int delay = metrics_find(builder, METRIC_RUN_DELAY);
    if (all->is_unsampled && !all->has_delays && delay >= 0)
        metrics_withdraw(builder, delay, "without root it takes a kernel with CONFIG_SCHEDSTATS");
    if (all->is_unsampled)
        account_add_note(all->context->account, target,
                         "From /proc and /sys alone there are no functions, brief processes have "
                         "no names, and the storage "
                         "bytes of other users' processes are missing.");
}

const struct source source_task_counts = {
    .name = "task-counts",
    .open = task_counts_open,
    .close = task_counts_close,
    .expect_event = expect_event,
    .take_record = take_record,
    .finish = finish,
};
