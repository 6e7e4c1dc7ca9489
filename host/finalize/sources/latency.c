// What else on the machine can make a thread late: other tasks, interrupts, timers and idle states.
#include "host/finalize/sources/source.h"

#define POLICY "/sys/devices/system/cpu/cpufreq/policy"
#define IDLE_STATE "/sys/devices/system/cpu/cpu0/cpuidle/state"

enum {
    IDLE_STATES = 32,
    SLOW_EXIT_US = 100,
    MIN_DEEP_SLEEP_NS = 20000000, // between samples, that lets a CPU enter any idle state
};

static const struct machine_event_row events[MACHINE_EVENTS] = {
    [MACHINE_PRIORITY] = {"sched/sched_switch", USE_CHANGES, "prev_pid != 0", {"prev_prio"}},
    [MACHINE_MIGRATION] = {"sched/sched_migrate_task", USE_EACH, "", {"pid", "orig_cpu"}},
    MACHINE_WAIT_ROWS,
    [MACHINE_INTERRUPT] = {"irq/irq_handler_entry", USE_SPAN_BEGIN, "", {"name"}},
    [MACHINE_INTERRUPT_END] = {"irq/irq_handler_exit", USE_SPAN_END, "", {0}},
    [MACHINE_SOFTIRQ] = {"irq/softirq_entry", USE_SPAN_BEGIN, "", {"vec"}},
    [MACHINE_SOFTIRQ_END] = {"irq/softirq_exit", USE_SPAN_END, "", {0}},
    [MACHINE_LOCAL_TIMER] = {"irq_vectors/local_timer_entry", USE_SPAN_BEGIN, "", {0}},
    [MACHINE_LOCAL_TIMER_END] = {"irq_vectors/local_timer_exit", USE_SPAN_END, "", {0}},
    [MACHINE_IDLE] = {"power/cpu_idle", USE_CHANGES, "state < 32", {"state"}},
};

static const char *const files[] = {IDLE_STATE "%u/name", IDLE_STATE "%u/latency", NULL};

struct latency {
    const struct finalize_context *context;
    uint32_t idle_labels[IDLE_STATES];
    uint32_t slow_states, entered_states; // a bit for each
    Pb__Latency facts;
};

static void *latency_open(const struct finalize_context *context)
{
    struct latency latency = {context, .facts = PB__LATENCY__INIT};
    return context->account->started ? g_memdup2(&latency, sizeof latency) : NULL;
}

// Its files may be read after its first use.
static uint32_t idle_label(struct latency *latency, uint64_t state)
{
    struct builder *builder = latency->context->builder;
    uint32_t *label = &latency->idle_labels[state % IDLE_STATES];
    return *label = *label ?: builder_add_label(builder);
}

static void take_file(void *self, const struct source_file *file)
{
    struct latency *latency = self;
    struct builder *builder = latency->context->builder;
    // A policy has the number of its first CPU.
    if (g_str_has_prefix(file->path, POLICY) && g_str_has_suffix(file->path, "cur_freq") &&
        file->lines[0])
        builder_add_row(
            builder,
            &(struct entry_row){
                PB__JOURNAL__KIND__CPU_MEGAHERTZ, file->time_ns,
                .value = g_ascii_strtoull(file->lines[0], NULL, 10) / 1000,
                .cpu = (uint8_t)g_ascii_strtoull(file->path + strlen(POLICY), NULL, 10) + 1});
    if (!g_str_has_prefix(file->path, IDLE_STATE) || !file->lines[0])
        return;
    uint64_t state = g_ascii_strtoull(file->path + strlen(IDLE_STATE), NULL, 10);
    Pb__Label *label = builder_row(builder, TABLE_LABELS, idle_label(latency, state));
    char **text = g_str_has_suffix(file->path, "/name") ? &label->name : &label->detail;
    if (text == &label->detail && g_ascii_strtoull(file->lines[0], NULL, 10) >= SLOW_EXIT_US)
        latency->slow_states |= 1u << state % IDLE_STATES;
    if (!g_str_equal(*text, file->lines[0]))
        *text = builder_text(builder, file->lines[0]);
}

static uint32_t label_of(const struct latency *latency, const char *name)
{
    return builder_label(latency->context->builder, name, strlen(name));
}

static uint32_t softirq_label(const struct latency *latency, uint64_t number)
{
    g_autofree char *name = g_strconcat(softirq_name(number), " softirq", NULL);
    return label_of(latency, name);
}

static void take_machine_event(struct latency *latency, const struct trace_record *record)
{
    struct builder *builder = latency->context->builder;
    const struct thread *thread = threads_known(latency->context->threads, record->tid);
    uint64_t length_ns = MIN(record->values[2], record->time_ns / 1000) * 1000;
    struct entry_row row = {PB__JOURNAL__KIND__INTERRUPT, record->time_ns - length_ns,
                            thread ? thread->row : 0, .value = length_ns,
                            .cpu = machine_event_cpu(record)};
    switch (record->values[0]) {
    case MACHINE_TIMER_EXPIRY:
        row.kind = PB__JOURNAL__KIND__QUOTA_RENEWED;
        __attribute__((fallthrough));
    case MACHINE_INTERRUPT:
        row.label = builder_label(builder, record->text, record->text_bytes);
        break;
    case MACHINE_LOCAL_TIMER:
        row.label = label_of(latency, "local timer");
        break;
    case MACHINE_SOFTIRQ:
        row.kind = PB__JOURNAL__KIND__SOFTIRQ;
        row.label = softirq_label(latency, record->values[3]);
        break;
    case MACHINE_IDLE:
        row.kind = PB__JOURNAL__KIND__IDLE_STATE;
        row.label = idle_label(latency, record->values[3]);
        latency->entered_states |= 1u << record->values[3] % IDLE_STATES;
        break;
    default:
        return;
    }
    builder_add_row(builder, &row);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct latency *latency = self;
    const struct trace_record *record = seen->record;
    if (record->kind == TRACE_MACHINE_EVENT)
        take_machine_event(latency, record);
    const struct thread *thread = record->kind == TRACE_TIMER_PASSED
                                      ? threads_known(latency->context->threads, record->tid)
                                      : NULL;
    if (thread)
        builder_add_entry(latency->context->builder, PB__JOURNAL__KIND__TIMER_PASSED,
                          record->time_ns, thread->row, 0, record->values[0]);
}

static bool has_events(const Pb__Started *started, enum machine_event first,
                       enum machine_event last)
{
    uint32_t bits = (2u << last) - (1u << first);
    return (started->machine_events & bits) == bits;
}

static void finish(void *self, Pb__Target *target)
{
    struct latency *latency = self;
    const struct account *account = latency->context->account;
    const Pb__Started *started = account->started;
    Pb__Latency *facts = target->latency = &latency->facts;
    facts->deadline_ns = account->header->deadline_ns;
    facts->sees_bystanders = started->sees_bystanders;
    facts->sees_idling = started->sees_bystanders && !started->is_contained;
    facts->sees_priorities = has_events(started, MACHINE_PRIORITY, MACHINE_PRIORITY);
    facts->sees_timers =
        started->sees_wakers && has_events(started, MACHINE_TIMER_START, MACHINE_TIMER_END);
    facts->sees_interrupts = has_events(started, MACHINE_INTERRUPT, MACHINE_SOFTIRQ_END);
    facts->lost_events = account->losses ? account->losses->machine_events : 0;
    if (started->sees_bystanders && latency->slow_states & ~latency->entered_states &&
        started->interval_ns < MIN_DEEP_SLEEP_NS)
        account_add_note(latency->context->account, target,
                         "The CPUs have idle states that are slow to leave, and sampling may have "
                         "kept them out of those. To see whether they make timers late, rerun with "
                         "-knob sampling-interval=20.");
}

const struct source source_latency = {
    .name = "latency",
    .description = "Other processes, interrupts and timers, as far as they make a thread late",
    .needs_cpu = true,
    .needs = (const char *const[]){"waits", "frequency", NULL},
    .agent_sources = AGENT_BYSTANDERS,
    .machine_events = events,
    .files = files,
    .poll_ms = 1000,
    .open = latency_open,
    .take_record = take_record,
    .take_file = take_file,
    .finish = finish,
};
