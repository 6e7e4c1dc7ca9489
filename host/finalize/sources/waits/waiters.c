#include "host/finalize/sources/waits/waiters.h"

enum {
    // Where stacks come from polling, a longer wait is nearly always seen. One that is shorter and
    // seen stands for others that were not.
    POLL_NS = 10000000,
    MAX_STOOD_FOR_NS = 4 * POLL_NS,
    MAX_UNSEEN_NS = 20 * POLL_NS,
    MAX_UNSEEN = 1 << 16,
    // Where stacks are sampled, waits are held back for this long to be matched with each other.
    MATCHING_NS = 1000000000,
    MAX_HELD = 1 << 18,
};

void waiters_free_one(void *waiter)
{
    g_clear_pointer(&((struct waiter *)waiter)->unseen, g_array_unref);
    g_free(waiter);
}

struct waiter *waiters_find(struct waits *waits, struct thread *thread)
{
    struct waiter *waiter = g_hash_table_lookup(waits->waiters, thread);
    if (!waiter) {
        g_hash_table_insert(waits->waiters, thread, waiter = g_new0(struct waiter, 1));
        waiter->thread = thread;
        // One that has ended before it could be asked has kept what it inherited.
        const struct waiter *parent = g_hash_table_lookup(waits->waiters, thread->parent);
        waiter->cpu_set = parent ? parent->cpu_set : FREE_CPUS_ALL;
    }
    return waiter;
}

void waiters_advance(struct waits *waits, uint64_t time_ns)
{
    waits->epoch_ns = waits->epoch_ns ?: time_ns;
    uint64_t step_ns = waits->now_ns && !waits->is_suspended && time_ns > waits->now_ns
                           ? time_ns - waits->now_ns
                           : 0;
    uint32_t running = waits->counts[STATE_RUNNING];
    waits->facts.busy_ns[MIN(running, waits->cpu_count)] += step_ns;
    waits->facts.oversubscribed_ns += waits->counts[STATE_READY] ? step_ns : 0;
    free_cpus_advance(waits->free_cpus, step_ns);
    waits->now_ns = MAX(waits->now_ns, time_ns);
}

// So far, the time with a CPU to spare on which the thread could have run.
static uint64_t idle_ns(const struct waits *waits, const struct waiter *waiter)
{
    return free_cpus_time_ns(waits->free_cpus, waiter->cpu_set);
}

// The present state, if it ends then.
static struct state_row row_until(const struct waiter *waiter, uint64_t end_ns)
{
    uint64_t begin_ns = MIN(waiter->since_ns, end_ns);
    return (struct state_row){begin_ns,
                              end_ns,
                              end_ns - begin_ns,
                              .thread = waiter->thread->row,
                              .state = waiter->state,
                              .priority = waiter->priority};
}

void waiters_end_run(struct waits *waits, struct waiter *waiter, uint64_t end_ns)
{
    if (waiter->state != STATE_RUNNING || end_ns <= waiter->since_ns)
        return;
    struct state_row row = row_until(waiter, end_ns);
    row.cpu = MIN(waiter->cpu, MAX_CPUS);
    state_blocks_add(waits->states, &row, waiter->is_bystander);
    waiter->since_ns = end_ns;
}

void waiters_enter(struct waits *waits, struct waiter *waiter, enum thread_state state,
                   uint64_t time_ns)
{
    waiters_end_run(waits, waiter, time_ns);
    // A CPU is not free while a stranger keeps one of ours from it.
    if (waiter->takes_cpu && (state != STATE_READY || !waiter->cpu)) {
        waiter->takes_cpu = false;
        free_cpus_change(waits->free_cpus, waiter->cpu, -1);
    }
    waits->counts[waiter->state] -= !waiter->is_bystander;
    waiter->is_bystander = threads_is_bystander(waits->context->threads, waiter->thread);
    waits->counts[waiter->state = state] += !waiter->is_bystander;
    waiter->since_ns = time_ns;
    waiter->idle_then_ns = idle_ns(waits, waiter);
}

void waiters_occupy(struct waits *waits, struct waiter *waiter, uint32_t cpu)
{
    waiter->cpu = cpu;
    if ((waiter->takes_cpu = !waiter->is_bystander))
        free_cpus_change(waits->free_cpus, cpu, 1);
}

static uint32_t unsampled(const struct waits *waits)
{
    return stacks_push_marker(waits->context->stacks, 0, FUNCTION_UNSAMPLED);
}

uint32_t waiters_label(const struct waits *waits, const char *name)
{
    return builder_label(waits->context->builder, name, strlen(name));
}

// Its tags hold only its task, until it is known what it waited on.
static void write_off_cpu(struct waits *waits, struct off_cpu *item, bool is_bystander)
{
    item->row.tags =
        builder_tags(waits->context->builder, item->object, item->waker, item->row.tags);
    state_blocks_add(waits->states, &item->row, is_bystander);
}

void waiters_write_held(struct waits *waits)
{
    stack_matching_fill(waits->held);
    for (size_t i = 0; i < waits->held->len; i++) {
        struct off_cpu *item = &g_array_index(waits->held, struct off_cpu, i);
        waits->facts.matched_waits +=
            item->origin == ORIGIN_MATCHED && item->row.state == STATE_BLOCKED;
        write_off_cpu(waits, item, false);
    }
    g_array_set_size(waits->held, 0);
}

static void add_off_cpu(struct waits *waits, const struct waiter *waiter, struct off_cpu item)
{
    if (!waits->is_sampling || waiter->is_bystander) {
        write_off_cpu(waits, &item, waiter->is_bystander);
        return;
    }
    item.origin = waiter->origin;
    g_array_append_val(waits->held, item);
    uint64_t first_ns = g_array_index(waits->held, struct off_cpu, 0).row.end_ns;
    if (waits->held->len == MAX_HELD || waits->now_ns > first_ns + MATCHING_NS)
        waiters_write_held(waits);
}

static void add_wait(struct waits *waits, const struct waiter *waiter, struct state_row row,
                     uint32_t stack, uint32_t object, uint32_t waker)
{
    row.stack = stack;
    add_off_cpu(waits, waiter, (struct off_cpu){row, object, .waker = waker ?: waits->unknown});
}

// Gives the latest of the unseen waits a stack, up to about `most_ns` of them.
static void settle_unseen(struct waits *waits, struct waiter *waiter, uint32_t stack,
                          uint32_t object, uint64_t most_ns)
{
    for (uint64_t done_ns = 0; waiter->unseen && waiter->unseen->len;) {
        struct state_row row =
            g_array_index(waiter->unseen, struct state_row, waiter->unseen->len - 1);
        if (done_ns + row.length_ns / 2 > most_ns)
            return;
        g_array_set_size(waiter->unseen, waiter->unseen->len - 1);
        done_ns += row.length_ns;
        waiter->unseen_ns -= row.length_ns;
        add_wait(waits, waiter, row, stack, object, 0);
    }
}

static void give_up_unseen(struct waits *waits, struct waiter *waiter)
{
    if (waiter->unseen)
        settle_unseen(waits, waiter, unsampled(waits), waits->unknown, UINT64_MAX);
    g_clear_pointer(&waiter->unseen, g_array_unref);
}

bool waiters_was_polled(const struct waiter *waiter, uint64_t end_ns)
{
    const struct sighting *polled = &waiter->polled;
    return polled->end_ns && polled->begin_ns >= waiter->since_ns && polled->end_ns <= end_ns;
}

static const struct sighting *sighting_in(struct waiter *waiter, uint64_t end_ns)
{
    const struct sighting *polled = waiters_was_polled(waiter, end_ns) ? &waiter->polled : NULL;
    struct sync_clues *clues = &waiter->at_switch.clues;
    // Some kernels have overwritten the call's argument by the switch, but /proc still has it.
    if (polled && !clues->variable) {
        clues->variable = polled->clues.variable;
        clues->offset = polled->clues.offset;
    }
    return waiter->at_switch.end_ns ? &waiter->at_switch : polled;
}

static void end_wait(struct waits *waits, struct waiter *waiter, uint64_t end_ns)
{
    struct state_row row = row_until(waiter, end_ns);
    row.idle_ns = MIN(idle_ns(waits, waiter) - waiter->idle_then_ns, row.length_ns);
    row.tags = waiter->thread->task;
    row.waker = waiter->waker ? waiter->waker_row : 0;
    row.is_forced = waiter->is_forced;
    row.timer_us = waiter->waker ? waiter->timer_us : 0;
    row.other_cpu = MIN(row.timer_us ? waiter->timer_cpu : waiter->queue_cpu, MAX_CPUS);
    const struct sighting *sighting = sighting_in(waiter, end_ns);
    bool estimates = waits->facts.source == PB__THREADING__SOURCE__SWITCH_TIMES;
    if (sighting) {
        waiter->origin = waiter->origin ?: ORIGIN_POLLED;
        uint32_t stack = sighting->clues.site.stack,
                 object = sync_objects_find(waits->objects, &sighting->clues);
        if (row.length_ns < POLL_NS)
            settle_unseen(waits, waiter, stack, object, MAX_STOOD_FOR_NS);
        waiter->stack = waits->facts.source ? waiter->stack : stack;
        add_wait(waits, waiter, row, stack, object, waiter->waker);
        return;
    }
    if (!estimates) {
        waiter->origin = ORIGIN_NONE;
        waiter->stack = 0;
        add_wait(waits, waiter, row, unsampled(waits), waits->unknown, waiter->waker);
        return;
    }
    waiter->unseen = waiter->unseen ?: g_array_new(false, false, sizeof row);
    g_array_append_val(waiter->unseen, row);
    waiter->unseen_ns += row.length_ns;
    if (row.length_ns >= MAX_STOOD_FOR_NS || waiter->unseen_ns > MAX_UNSEEN_NS ||
        waiter->unseen->len == MAX_UNSEEN)
        give_up_unseen(waits, waiter);
}

static void end_readiness(struct waits *waits, const struct waiter *waiter, uint64_t end_ns)
{
    struct state_row row = row_until(waiter, end_ns);
    row.stack = waiter->stack ?: unsampled(waits);
    row.tags = waiter->thread->task;
    row.other_cpu = MIN(waiter->queue_cpu ?: waiter->cpu, MAX_CPUS);
    row.is_forced = waiter->is_forced;
    if (row.length_ns)
        add_off_cpu(waits, waiter, (struct off_cpu){.row = row});
}

void waiters_add_ready_time(struct waits *waits, const struct waiter *waiter,
                            const struct trace_record *record)
{
    waits->has_ready_times = true;
    if (record->values[0])
        builder_add_sample(
            waits->context->builder,
            &(struct sample_row){
                .time_ns = record->time_ns,
                .span_ns = record->values[0],
                .weight = record->values[0],
                .thread = waiter->thread->row,
                .stack = waiter->stack ?: unsampled(waits),
                .metric = waits->first_metric + WAIT_METRIC_PREEMPTED_TIME,
                .tags = builder_tags(waits->context->builder, 0, 0, waiter->thread->task),
            });
}

void waiters_change(struct waits *waits, struct waiter *waiter, enum thread_state state,
                    uint64_t time_ns)
{
    if (waiter->state == STATE_BLOCKED)
        end_wait(waits, waiter, time_ns);
    else if (waiter->state == STATE_READY && waits->facts.source != PB__THREADING__SOURCE__POLLING)
        end_readiness(waits, waiter, time_ns);
    waiter->at_switch.end_ns = waiter->waker = waiter->queue_cpu = 0;
    waiter->is_forced = false;
    waiters_enter(waits, waiter, state, time_ns);
}

void waiters_suspend(struct waits *waits)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, waits->waiters);
    for (void *value; g_hash_table_iter_next(&all, NULL, &value);) {
        struct waiter *waiter = value;
        waiter->waker = waiters_label(waits, WAKER_NONE_YET);
        waiter->waker_row = waiter->timer_us = 0;
        waiters_change(waits, waiter, STATE_UNKNOWN, waits->now_ns);
        give_up_unseen(waits, waiter);
    }
    waiters_write_held(waits);
    waits->is_suspended = true;
}

void waiters_end_life(struct waits *waits, struct waiter *waiter, uint64_t time_ns)
{
    waiters_change(waits, waiter, STATE_UNKNOWN, time_ns);
    give_up_unseen(waits, waiter);
    waiter->is_gone = true;
}

void waiters_set_affinity(struct waits *waits, struct waiter *waiter,
                          const struct trace_record *record)
{
    uint64_t so_far_ns = idle_ns(waits, waiter) - waiter->idle_then_ns;
    waiter->cpu_set = free_cpus_set(waits->free_cpus, record);
    waiter->idle_then_ns = idle_ns(waits, waiter) - so_far_ns;
}
