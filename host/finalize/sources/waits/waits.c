// Turns the records of switches and wake-ups into the changes of state that waiters.h follows.
#include "host/finalize/sources/waits/waiters.h"

enum {
    SWITCH_NS = 1000000, // the longest that a thread takes to leave its CPU
};

#define FORGET_NS UINT64_C(2000000000)

static const struct metric_row metrics[WAIT_METRICS] = {
    [WAIT_METRIC_TIME] = {METRIC_WAIT_TIME, UNIT_TIME, true, false, 5},
    [WAIT_METRIC_COUNT] = {METRIC_WAIT_COUNT, UNIT_COUNT, false, false, 5},
    [WAIT_METRIC_IDLE_TIME] = {METRIC_IDLE_WAIT_TIME, UNIT_TIME, false, true, 5},
    [WAIT_METRIC_PREEMPTED_TIME] = {METRIC_PREEMPTED_TIME, UNIT_TIME, false, true, 5},
};

static void *waits_open(const struct finalize_context *context)
{
    const Pb__Hello *hello = context->account->hello;
    const Pb__Started *started = context->account->started;
    if (!hello || !started)
        return NULL;
    struct waits *waits = g_new0(struct waits, 1);
    waits->context = context;
    waits->sites = wait_sites_new(context);
    waits->objects = sync_objects_new(context->builder);
    waits->first_metric = metrics_add(context->builder, metrics, WAIT_METRICS);
    static const struct metric_row spin = {METRIC_SPIN_TIME, UNIT_TIME, .is_minor = true};
    waits->spin_metric = metrics_find(context->builder, spin.name) < 0
                             ? (int)metrics_add(context->builder, &spin, 1)
                             : -1;
    waits->states = state_blocks_new(context->builder, waits->first_metric);
    waits->waiters = g_hash_table_new_full(NULL, NULL, NULL, waiters_free_one);
    waits->named_wakers = g_array_new(false, false, sizeof(uint32_t[2]));
    waits->held = g_array_new(false, false, sizeof(struct off_cpu));
    waits->unknown = builder_label(context->builder, FUNCTION_UNKNOWN, sizeof FUNCTION_UNKNOWN);
    waits->cpu_count = CLAMP(hello->cpu_count, 1, MAX_CPUS);
    waits->free_cpus = free_cpus_new(waits->cpu_count);
    pb__threading__init(&waits->facts);
    waits->facts.source = g_str_equal(started->sampler, "ptrace") ? PB__THREADING__SOURCE__POLLING
                          : started->kernel_sampled ? PB__THREADING__SOURCE__SWITCH_STACKS
                                                    : PB__THREADING__SOURCE__SWITCH_TIMES;
    waits->hides_preemption = strverscmp(hello->kernel, "4.17") < 0;
    waits->facts.sees_wakers = started->sees_wakers;
    waits->facts.busy_ns = g_new0(uint64_t, waits->facts.n_busy_ns = waits->cpu_count + 1);
    return waits;
}

static void waits_close(void *self)
{
    struct waits *waits = self;
    state_blocks_free(waits->states);
    free_cpus_free(waits->free_cpus);
    wait_sites_free(waits->sites);
    sync_objects_free(waits->objects);
    g_hash_table_unref(waits->waiters);
    pair_map_release(&waits->wakers);
    g_array_unref(waits->named_wakers);
    g_array_unref(waits->held);
    g_free(waits->facts.busy_ns);
    g_free(waits);
}

static void take_cpu_sample(struct waits *waits, const struct unwound *unwound)
{
    const struct sample_row *sample = &unwound->place;
    uint32_t user_stack = unwound->user_stack;
    struct waiter *waiter = waiters_find(waits, unwound->thread);
    waiters_advance(waits, sample->time_ns);
    if (waiter->state == STATE_UNKNOWN && !waits->is_suspended && !waiter->is_gone) {
        waiters_enter(waits, waiter, STATE_RUNNING, sample->time_ns);
        waiters_occupy(waits, waiter, sample->cpu);
    }
    waiter->stack = user_stack;
    if (!user_stack || waits->spin_metric < 0 ||
        !wait_sites_find(waits->sites, unwound->user, user_stack).spins)
        return;
    struct sample_row spin = *sample;
    spin.metric = waits->spin_metric;
    builder_add_sample(waits->context->builder, &spin);
}

static void take_stack(struct waits *waits, const struct trace_record *role,
                       const struct sample *sample, const struct unwind_stack *user,
                       const struct address_space *code)
{
    const struct finalize_context *context = waits->context;
    struct waiter *waiter = waiters_find(waits, threads_find(context->threads, sample->tid));
    bool is_polled = role->values[0] == STACK_OF_WAIT;
    struct sighting seen = {sample->time_ns, role->time_ns,
                            .stack = stacks_intern_user(context->stacks, user, 0)};
    seen.clues.site = wait_sites_find(waits->sites, user, seen.stack);
    for (uint32_t i = sample->kernel_count; i-- > 0;)
        seen.clues.kernel_stack = stacks_push_kernel(context->stacks, seen.clues.kernel_stack,
                                                     sample->kernel_addrs[i] - (i > 0));
    seen.clues.is_futex = role->values[3];
    if (seen.clues.is_futex || seen.clues.site.kind)
        seen.clues.variable =
            modules_variable_at(context->modules, code, role->values[2], &seen.clues.offset);
    if (!is_polled && !(waits->is_sampling = role->values[4]))
        waiters_write_held(waits);
    // An earlier sighting of the same wait may be the only one that the wait is sure to cover.
    if (!is_polled)
        waiter->at_switch = seen;
    else if (waiter->state == STATE_BLOCKED && waiters_was_polled(waiter, waits->now_ns))
        return;
    else
        waiter->polled = seen;
    if (!is_polled || waiter->state != STATE_UNKNOWN || waits->is_suspended || waiter->is_gone)
        return;
    // It has not run since it could first have been seen.
    waiters_advance(waits, waits->now_ns ?: seen.begin_ns);
    waiters_enter(waits, waiter, STATE_BLOCKED,
                  MAX(waits->epoch_ns, threads_row(context->threads, waiter->thread)->start_ns));
    waiter->idle_then_ns -=
        MIN(waiter->idle_then_ns, waits->now_ns - MIN(waiter->since_ns, waits->now_ns));
}

static void take_sample(void *self, const struct unwound *unwound)
{
    if (!unwound->role && unwound->sample->tid != INTERRUPTS_TID)
        take_cpu_sample(self, unwound);
    else if (unwound_is(unwound, STACK_OF_SWITCH) || unwound_is(unwound, STACK_OF_WAIT))
        take_stack(self, unwound->role, unwound->sample, unwound->user, unwound->code);
}

static uint32_t find_waker(struct waits *waits, uint32_t tid, uint32_t *row)
{
    const struct thread *thread = tid ? threads_known(waits->context->threads, tid) : NULL;
    *row = thread ? thread->row + 1 : 0;
    if (!thread)
        return waiters_label(waits, tid ? WAKER_STRANGER : WAKER_INTERRUPT);
    bool added;
    uint32_t *label = pair_map_slot(&waits->wakers, thread->row, 0, &added);
    if (added)
        g_array_append_vals(
            waits->named_wakers,
            (uint32_t[]){ *label = builder_add_label(waits->context->builder), thread->row}, 1);
    return *label;
}

static void take_departure(struct waits *waits, struct waiter *waiter,
                           const struct trace_record *record, const struct address_space *code)
{
    waits->hides_preemption &= record->kind == TRACE_BLOCK;
    // An earlier one came in time to keep it from blocking at all.
    if (record->kind != TRACE_BLOCK || record->time_ns > waiter->woken_ns + SWITCH_NS)
        waiter->waker = 0;
    waiter->priority = waits->priorities[MIN(waiter->cpu, MAX_CPUS)];
    waiter->is_forced |= record->kind == TRACE_PREEMPT;
    // If it was not running, a record was lost or doubled, and the end of that state is unknown.
    waiters_enter(waits, waiter, record->kind == TRACE_BLOCK ? STATE_BLOCKED : STATE_READY,
                  record->time_ns);
    struct sighting *seen = &waiter->at_switch;
    waiter->origin = seen->end_ns ? ORIGIN_SAMPLED : ORIGIN_NONE;
    if (seen->end_ns)
        waiter->stack = seen->stack;
    else if (!waits->facts.source)
        waiter->stack = 0;
    seen->clues.variable =
        modules_variable_at(waits->context->modules, code, record->values[0], &seen->clues.offset);
}

static void take_change(struct waits *waits, struct waiter *waiter,
                        const struct trace_record *record, const struct address_space *code)
{
    uint64_t start_ns = threads_row(waits->context->threads, waiter->thread)->start_ns;
    switch (record->kind) {
    case TRACE_RUN:
        // An agent that is behind can poll a new thread before it has told of its first run.
        if (waiter->state == STATE_BLOCKED && waiter->since_ns == start_ns &&
            start_ns > waits->epoch_ns && record->time_ns < waiter->polled.begin_ns)
            waiters_enter(waits, waiter, STATE_UNKNOWN, start_ns);
        if (waiter->state == STATE_UNKNOWN && start_ns > waits->epoch_ns && !waits->facts.source)
            waiters_enter(waits, waiter, STATE_READY, start_ns);
        // It was woken as it was still leaving its CPU, and no later wake-up has come.
        if (waiter->state == STATE_BLOCKED && waiter->waker)
            waiters_change(waits, waiter, STATE_READY, waiter->since_ns);
        waiter->queue_cpu = record->values[0];
        waiters_change(waits, waiter, STATE_RUNNING, record->time_ns);
        waiters_occupy(waits, waiter, record->values[0]);
        break;
    case TRACE_WAKE:
        waiter->woken_ns = record->time_ns;
        waiter->waker = find_waker(waits, record->values[0], &waiter->waker_row);
        waiter->timer_cpu = record->values[1];
        waiter->timer_us = record->count > 2 ? MIN(record->values[2], UINT32_MAX - 1) + 1 : 0;
        if (waiter->state == STATE_BLOCKED)
            waiters_change(waits, waiter, STATE_READY, record->time_ns);
        else if (waiter->timer_us && !waiter->is_bystander) // on its way into the wait
            builder_add_entry(waits->context->builder, PB__JOURNAL__KIND__TIMER_PASSED,
                              record->time_ns, waiter->thread->row, 0,
                              (waiter->timer_us - 1) * UINT64_C(1000));
        // It cannot have been leaving the CPU that took the interrupt, so its next wait is another.
        if (waiter->state == STATE_RUNNING && waiter->timer_us && waiter->timer_cpu == waiter->cpu)
            waiter->waker = 0;
        break;
    case TRACE_READY_TIME:
        waiters_add_ready_time(waits, waiter, record);
        break;
    case TRACE_GONE:
        waiters_end_life(waits, waiter, record->time_ns);
        break;
    default:
        take_departure(waits, waiter, record, code);
    }
}

// A thread other than the first that calls exec takes its number, and is not seen to end.
static void take_exec(struct waits *waits, const struct thread *first, uint64_t time_ns)
{
    const struct threads *threads = waits->context->threads;
    waiters_advance(waits, time_ns);
    GHashTableIter all;
    g_hash_table_iter_init(&all, waits->waiters);
    for (void *thread, *waiter; g_hash_table_iter_next(&all, &thread, &waiter);) {
        if (thread == first)
            waiters_end_run(waits, waiter, time_ns);
        else if (threads_row(threads, thread)->process == threads_row(threads, first)->process)
            waiters_end_life(waits, waiter, time_ns);
        // Nothing more can come of one that ended long ago, and each exec would look at it.
        if (((struct waiter *)waiter)->is_gone &&
            ((struct waiter *)waiter)->since_ns + FORGET_NS < time_ns)
            g_hash_table_iter_remove(&all);
    }
}

static void expect_event(void *self, const Pb__Event *event)
{
    struct waits *waits = self;
    const struct thread *first = threads_known(waits->context->threads, event->tid);
    if (event->kind == PB__EVENT__KIND__EXEC && first)
        take_exec(waits, first, event->time_ns);
}

// It is news only where the earlier segments are missing.
static void take_state(struct waits *waits, const struct source_record *seen)
{
    struct trace_record change = *seen->record;
    struct thread *thread = threads_known(waits->context->threads, change.tid);
    struct waiter *waiter = thread && !waits->is_suspended ? waiters_find(waits, thread) : NULL;
    if (!waiter || waiter->is_gone || waiter->state != STATE_UNKNOWN ||
        change.values[1] < TRACE_RUN || change.values[1] > TRACE_PREEMPT)
        return;
    change.kind = change.values[1];
    waiters_advance(waits, change.time_ns);
    take_change(waits, waiter, &change, seen->code);
}

// Divides the time for which a thread is ready between the CPUs that it has waited for.
static void take_migration(struct waits *waits, const struct trace_record *record)
{
    struct thread *thread = threads_known(waits->context->threads, machine_event_signed(record, 0));
    struct waiter *waiter = thread ? waiters_find(waits, thread) : NULL;
    if (!waiter || waiter->state != STATE_READY)
        return;
    waiters_advance(waits, record->time_ns);
    waiter->queue_cpu = (uint16_t)machine_event_signed(record, 1) + 1;
    waiters_change(waits, waiter, STATE_READY, record->time_ns);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct waits *waits = self;
    const struct trace_record *record = seen->record;
    if (machine_event_is(record, MACHINE_PRIORITY))
        waits->priorities[MIN(machine_event_cpu(record), MAX_CPUS)] =
            CLAMP(machine_event_signed(record, 0), -1, PRIORITY_LAST - 2) + 2;
    // It has the number that the thread has outside a container.
    if (machine_event_is(record, MACHINE_MIGRATION) &&
        !waits->context->account->started->is_contained)
        take_migration(waits, record);
    if (machine_event_is(record, MACHINE_UNINTERRUPTIBLE) &&
        threads_known(waits->context->threads, record->tid))
        waiters_find(waits, threads_known(waits->context->threads, record->tid))->is_forced = true;
    if (record->kind == TRACE_STATE)
        take_state(waits, seen);
    if ((record->kind < TRACE_RUN || record->kind > TRACE_RESUME) && record->kind != TRACE_AFFINITY)
        return;
    struct thread *thread = threads_known(waits->context->threads, record->tid);
    if (record->kind == TRACE_AFFINITY && thread)
        waiters_set_affinity(waits, waiters_find(waits, thread), record);
    if (record->kind == TRACE_AFFINITY)
        return;
    // What was lost before a resumption did not last until it.
    if (record->kind == TRACE_RESUME)
        waiters_suspend(waits);
    waiters_advance(waits, record->time_ns);
    if (record->kind == TRACE_SUSPEND)
        waiters_suspend(waits);
    if (record->kind == TRACE_RESUME) {
        waits->is_suspended = false;
        waits->epoch_ns = record->time_ns;
    }
    if (thread && record->kind < TRACE_SUSPEND && !waits->is_suspended &&
        !waiters_find(waits, thread)->is_gone)
        take_change(waits, waiters_find(waits, thread), record, seen->code);
}

// Ends the waits that are still open.
static void finish(void *self, Pb__Target *target)
{
    struct waits *waits = self;
    const Pb__Losses *losses = waits->context->account->losses;
    struct builder *builder = waits->context->builder;
    waiters_advance(waits, target->end_ns);
    waiters_suspend(waits);
    state_blocks_flush(waits->states);
    sync_objects_name(waits->objects);
    for (size_t i = 0; i < waits->named_wakers->len; i++) {
        const uint32_t *pair = (uint32_t *)(void *)waits->named_wakers->data + 2 * i;
        const Pb__Thread *thread = builder_row(builder, TABLE_THREADS, pair[1]);
        g_autofree char *name = g_strdup_printf("%s (TID: %u)", thread->name, thread->tid);
        ((Pb__Label *)builder_row(builder, TABLE_LABELS, pair[0]))->name =
            builder_text(builder, name);
    }
    if (waits->facts.source == PB__THREADING__SOURCE__POLLING && !waits->has_ready_times)
        metrics_withdraw(builder, waits->first_metric + WAIT_METRIC_PREEMPTED_TIME,
                         "without perf events it takes a kernel with CONFIG_SCHEDSTATS, and "
                         "threads that are seen twice");
    if (waits->facts.source != PB__THREADING__SOURCE__POLLING && waits->hides_preemption)
        metrics_withdraw(builder, waits->first_metric + WAIT_METRIC_PREEMPTED_TIME,
                         "before Linux 4.17 it is part of Wait Time. -knob sampler=ptrace tells "
                         "them apart");
    waits->facts.lost_switches = losses ? losses->switches : 0;
    target->threading = &waits->facts;
}

const struct source source_waits = {
    .name = "waits",
    .description = "What each thread waits for, who wakes it, and when it has no CPU",
    .needs_cpu = true,
    .agent_sources = AGENT_WAITS,
    .open = waits_open,
    .close = waits_close,
    .expect_event = expect_event,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
