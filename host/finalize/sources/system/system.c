// What the scheduler says of each thread: its waits for a CPU, its uninterruptible waits and its
// start. This source also brings along all the others of the whole machine.
#include <inttypes.h>

#include "host/finalize/sources/source.h"
#include "host/finalize/sources/sums.h"
#include "host/finalize/sources/system/series.h"

// A program that has used this much CPU time without loading any code has started.
#define MAX_LOADING_GAP_NS UINT64_C(20000000)

enum metric {
    RUN_DELAY,
    UNINTERRUPTIBLE_TIME,
    STARTUP_TIME,
    IDLE_WAKEUPS,
    METRICS,
};

static const struct metric_row metrics[METRICS] = {
    [RUN_DELAY] = {METRIC_RUN_DELAY, UNIT_TIME, false, false, 10},
    [UNINTERRUPTIBLE_TIME] = {METRIC_UNINTERRUPTIBLE_TIME, UNIT_TIME, false, true, 10},
    [STARTUP_TIME] = {METRIC_STARTUP_TIME, UNIT_TIME, false, true, 10},
    [IDLE_WAKEUPS] = {METRIC_IDLE_WAKEUPS, UNIT_COUNT, false, true, 10},
};

static const struct machine_event_row events[MACHINE_EVENTS] = {
    [MACHINE_KILL] = {"oom/mark_victim", USE_EACH, "", {"pid"}},
};

// A thread's CPU time when it last loaded code.
struct loading {
    uint64_t cpu_ns;
    bool goes_on;
};

struct system {
    const struct finalize_context *context;
    uint32_t first_metric;
    GArray *loadings; // by the thread's number
};

static void *system_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || started->n_metrics)
        return NULL;
    struct system system = {context, metrics_add(context->builder, metrics, METRICS),
                            g_array_new(false, true, sizeof(struct loading))};
    return g_memdup2(&system, sizeof system);
}

static void system_close(void *self)
{
    g_array_unref(((struct system *)self)->loadings);
    g_free(self);
}

static struct sample_row row_of(const struct system *system, const struct thread *thread,
                                const struct trace_record *record, enum metric metric)
{
    const struct finalize_context *context = system->context;
    return (struct sample_row){
        record->time_ns, .thread = threads_row_at(context->threads, thread, record->time_ns),
        stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED), system->first_metric + metric};
}

static void take_loading(struct system *system, const struct thread *thread,
                         const struct trace_record *record)
{
    if (thread->number >= system->loadings->len)
        g_array_set_size(system->loadings, thread->number + 1);
    struct loading *loading = &g_array_index(system->loadings, struct loading, thread->number);
    bool is_exec = record->values[0];
    uint64_t gap_ns = record->values[1] - loading->cpu_ns;
    bool counts =
        gap_ns < MAX_LOADING_GAP_NS && (is_exec ? thread->parent != NULL : loading->goes_on);
    *loading = (struct loading){record->values[1], is_exec || counts};
    struct sample_row row = row_of(system, thread, record, STARTUP_TIME);
    row.thread = thread->row;
    row.weight = counts ? gap_ns : 0;
    sums_add_span(system->context, row);
}

// Without the scheduler's own functions, a stack ends in what the thread waits for.
static uint32_t intern_kernel_stack(struct stacks *stacks, const struct trace_record *record)
{
    g_autofree char *text = g_strchomp(g_strndup(record->text, record->text_bytes));
    g_auto(GStrv) names = g_strsplit(text, "\n", SAMPLE_MAX_KERNEL_FRAMES);
    size_t first = 0;
    while (names[first] && names[first + 1] &&
           (strstr(names[first], "sched") || strstr(names[first], "__switch_to") ||
            strstr(names[first], "trace_")))
        first++;
    uint32_t stack = 0;
    for (size_t i = g_strv_length(names); i-- > first;)
        stack = stacks_push_kernel_name(stacks, stack, names[i]);
    return stack;
}

// In a container the victim's number is not the one that the agent knows.
static void take_kill(const struct system *system, const struct trace_record *record)
{
    const struct finalize_context *context = system->context;
    uint32_t tid = machine_event_signed(record, 0);
    const struct thread *victim =
        context->account->started->is_contained ? NULL : threads_known(context->threads, tid);
    g_autofree char *text = g_strdup_printf(
        MARKER_KILLED "%s (TID: %u)",
        victim ? threads_process_name(context->threads, victim) : FUNCTION_UNKNOWN, tid);
    builder_add_entry(context->builder, PB__JOURNAL__KIND__MARKER, record->time_ns,
                      threads_machine_row(context->threads),
                      builder_label(context->builder, text, strlen(text)), 0);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct system *system = self;
    const struct finalize_context *context = system->context;
    const struct trace_record *record = seen->record;
    if (machine_event_is(record, MACHINE_KILL))
        take_kill(system, record);
    const struct thread *thread = seen->sum || record->kind == TRACE_LOADING
                                      ? threads_known(context->threads, record->tid)
                                      : NULL;
    if (thread && record->kind == TRACE_LOADING)
        take_loading(system, thread, record);
    if (thread && record->kind == TRACE_RUN_DELAY) {
        struct sample_row row = row_of(system, thread, record, RUN_DELAY);
        sums_add_time(context, seen->sum, row);
        sums_add_beside(context, seen->sum, row, system->first_metric + IDLE_WAKEUPS,
                        record->values[0]);
    }
    if (thread && record->kind == TRACE_UNINTERRUPTIBLE) {
        struct sample_row row = row_of(system, thread, record, UNINTERRUPTIBLE_TIME);
        row.stack = intern_kernel_stack(context->stacks, record) ?: row.stack;
        sums_add_time(context, seen->sum, row);
    }
}

// Without a sampler, the run-queue delay comes with the tasks' counts.
static void finish(void *self, Pb__Target *target)
{
    const struct system *system = self;
    struct builder *builder = system->context->builder;
    struct account *account = system->context->account;
    const Pb__Started *started = account->started;
    for (enum metric metric = 0; metric < METRICS && !started->sees_scheduler; metric++)
        if (metric == RUN_DELAY      ? !g_str_equal(started->sampler, SAMPLER_NONE)
            : metric == STARTUP_TIME ? !g_str_has_prefix(started->sampler, "perf")
                                     : true)
            metrics_withdraw(builder, system->first_metric + metric, NEEDS_TRACEPOINTS);
    g_autofree char *lost =
        account->losses && account->losses->machine_events
            ? g_strdup_printf(
                  "%" PRIu64
                  " records of interrupts and switches were lost, so their times are too "
                  "low. Give the agent a priority with -agent-priority.",
                  account->losses->machine_events)
            : NULL;
    if (lost)
        account_add_note(account, target, builder_text(builder, lost));
}

const struct source source_system = {
    .name = "system",
    .description =
        "Run-queue delays and uninterruptible waits, with the machine's interrupts, memory, "
        "disks and network",
    .needs_cpu = true,
    .needs = (const char *const[]){"task-counts", "interrupts", "load", "ram", "disks", "network",
                                   "pressure", "frequency", "idle-states", NULL},
    .agent_sources = AGENT_TASK_SUMS,
    .machine_events = events,
    .open = system_open,
    .close = system_close,
    .take_record = take_record,
    .finish = finish,
};
