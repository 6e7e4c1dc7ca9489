// Follows each thread between running, ready and blocked, and writes the table of thread states.
#include "host/base/pair_map.h"
#include "host/finalize/sources/source.h"
#include "host/finalize/sources/waits/free_cpus.h"
#include "host/finalize/sources/waits/stack_matching.h"
#include "host/finalize/sources/waits/sync_objects.h"
#include "host/finalize/tables/state_blocks.h"

enum {
    MAX_CPUS = 8192,
    // Where stacks come from polling, a longer wait is nearly always seen. One that is shorter and
    // seen stands for others that were not.
    POLL_NS = 10000000,
    MAX_STOOD_FOR_NS = 4 * POLL_NS,
    MAX_UNSEEN_NS = 20 * POLL_NS,
    MAX_UNSEEN = 1 << 16,
    // Where stacks are sampled, waits are held back for this long to be matched with each other.
    MATCHING_NS = 1000000000,
    MAX_HELD = 1 << 18,
    SWITCH_NS = 1000000, // the longest that a thread takes to leave its CPU
};

#define FORGET_NS UINT64_C(2000000000)

static const struct metric_row metrics[WAIT_METRICS] = {
    [WAIT_METRIC_TIME] = {METRIC_WAIT_TIME, UNIT_TIME, true, false, 5},
    [WAIT_METRIC_COUNT] = {METRIC_WAIT_COUNT, UNIT_COUNT, false, false, 5},
    [WAIT_METRIC_IDLE_TIME] = {METRIC_IDLE_WAIT_TIME, UNIT_TIME, false, true, 5},
    [WAIT_METRIC_PREEMPTED_TIME] = {METRIC_PREEMPTED_TIME, UNIT_TIME, false, true, 5},
};

// A stack with which a thread was seen off its CPU.
struct sighting {
    uint64_t begin_ns, end_ns; // 0: there is none
    uint32_t stack;
    struct sync_clues clues;
};

struct waiter {
    struct thread *thread;
    enum thread_state state;
    bool is_gone, takes_cpu, is_forced;
    enum stack_origin origin; // of the stack with which it last left its CPU
    bool is_bystander;        // as of its present state
    uint8_t priority;
    uint32_t timer_us, timer_cpu; // with `waker`; see struct state_row
    uint32_t queue_cpu;           // that it has been waiting for, once that is known; plus 1
    uint64_t since_ns, idle_then_ns, woken_ns;
    uint32_t cpu;     // on which it last ran, plus 1
    uint32_t cpu_set; // to which it is confined
    uint32_t waker;
    uint32_t stack; // where it last ran or waited
    struct sighting at_switch, polled;
    uint32_t waker_row; // plus 1
    GArray *unseen;     // waits whose stacks polling has missed, or NULL
    uint64_t unseen_ns;
};

struct waits {
    const struct finalize_context *context;
    struct wait_sites *sites;
    struct sync_objects *objects;
    struct state_blocks *states;
    uint32_t first_metric;
    int spin_metric;     // -1 if another source has it
    GHashTable *waiters; // by struct thread
    struct pair_map wakers;
    GArray *named_wakers; // pairs of a label and a thread's row
    GArray *held;         // of struct off_cpu
    bool is_sampling;     // only some switches have stacks
    Pb__Threading facts;
    bool is_suspended, has_ready_times;
    bool hides_preemption; // by its version, until a kernel with later patches shows one
    uint32_t unknown;      // a label
    uint32_t cpu_count, counts[STATE_BLOCKED + 1];
    uint64_t epoch_ns, now_ns;
    struct free_cpus *free_cpus;
    uint8_t priorities[MAX_CPUS + 1]; // of the last thread to leave each CPU, by its number plus 1
};

static void free_waiter(void *waiter)
{
    g_clear_pointer(&((struct waiter *)waiter)->unseen, g_array_unref);
    g_free(waiter);
}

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
    waits->waiters = g_hash_table_new_full(NULL, NULL, NULL, free_waiter);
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

static struct waiter *waiter_of(struct waits *waits, struct thread *thread)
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

static void advance(struct waits *waits, uint64_t time_ns)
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

static void end_run(struct waits *waits, struct waiter *waiter, uint64_t end_ns)
{
    if (waiter->state != STATE_RUNNING || end_ns <= waiter->since_ns)
        return;
    struct state_row row = row_until(waiter, end_ns);
    row.cpu = MIN(waiter->cpu, MAX_CPUS);
    state_blocks_add(waits->states, &row, waiter->is_bystander);
    waiter->since_ns = end_ns;
}

static void enter(struct waits *waits, struct waiter *waiter, enum thread_state state,
                  uint64_t time_ns)
{
    end_run(waits, waiter, time_ns);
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

// For one that has just entered STATE_RUNNING.
static void occupy(struct waits *waits, struct waiter *waiter, uint32_t cpu)
{
    waiter->cpu = cpu;
    if ((waiter->takes_cpu = !waiter->is_bystander))
        free_cpus_change(waits->free_cpus, cpu, 1);
}

static uint32_t unsampled(const struct waits *waits)
{
    return stacks_push_marker(waits->context->stacks, 0, FUNCTION_UNSAMPLED);
}

static uint32_t label_of(const struct waits *waits, const char *name)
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

static void write_held(struct waits *waits)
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
        write_held(waits);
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

static bool was_polled(const struct waiter *waiter, uint64_t end_ns)
{
    const struct sighting *polled = &waiter->polled;
    return polled->end_ns && polled->begin_ns >= waiter->since_ns && polled->end_ns <= end_ns;
}

static const struct sighting *sighting_in(struct waiter *waiter, uint64_t end_ns)
{
    const struct sighting *polled = was_polled(waiter, end_ns) ? &waiter->polled : NULL;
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

// Polling finds how long a thread was ready, but not when.
static void add_ready_time(struct waits *waits, const struct waiter *waiter,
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

// Accounts for the state that ends.
static void change(struct waits *waits, struct waiter *waiter, enum thread_state state,
                   uint64_t time_ns)
{
    if (waiter->state == STATE_BLOCKED)
        end_wait(waits, waiter, time_ns);
    else if (waiter->state == STATE_READY && waits->facts.source != PB__THREADING__SOURCE__POLLING)
        end_readiness(waits, waiter, time_ns);
    waiter->at_switch.end_ns = waiter->waker = waiter->queue_cpu = 0;
    waiter->is_forced = false;
    enter(waits, waiter, state, time_ns);
}

static void suspend(struct waits *waits)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, waits->waiters);
    for (void *value; g_hash_table_iter_next(&all, NULL, &value);) {
        struct waiter *waiter = value;
        waiter->waker = label_of(waits, WAKER_NONE_YET);
        waiter->waker_row = waiter->timer_us = 0;
        change(waits, waiter, STATE_UNKNOWN, waits->now_ns);
        give_up_unseen(waits, waiter);
    }
    write_held(waits);
    waits->is_suspended = true;
}

static void take_cpu_sample(struct waits *waits, const struct unwound *unwound)
{
    const struct sample_row *sample = &unwound->place;
    uint32_t user_stack = unwound->user_stack;
    struct waiter *waiter = waiter_of(waits, unwound->thread);
    advance(waits, sample->time_ns);
    if (waiter->state == STATE_UNKNOWN && !waits->is_suspended && !waiter->is_gone) {
        enter(waits, waiter, STATE_RUNNING, sample->time_ns);
        occupy(waits, waiter, sample->cpu);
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
    struct waiter *waiter = waiter_of(waits, threads_find(context->threads, sample->tid));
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
        write_held(waits);
    // An earlier sighting of the same wait may be the only one that the wait is sure to cover.
    if (!is_polled)
        waiter->at_switch = seen;
    else if (waiter->state == STATE_BLOCKED && was_polled(waiter, waits->now_ns))
        return;
    else
        waiter->polled = seen;
    if (!is_polled || waiter->state != STATE_UNKNOWN || waits->is_suspended || waiter->is_gone)
        return;
    // It has not run since it could first have been seen.
    advance(waits, waits->now_ns ?: seen.begin_ns);
    enter(waits, waiter, STATE_BLOCKED,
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
        return label_of(waits, tid ? WAKER_STRANGER : WAKER_INTERRUPT);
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
    enter(waits, waiter, record->kind == TRACE_BLOCK ? STATE_BLOCKED : STATE_READY,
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

// Records of its last switches may follow.
static void end_life(struct waits *waits, struct waiter *waiter, uint64_t time_ns)
{
    change(waits, waiter, STATE_UNKNOWN, time_ns);
    give_up_unseen(waits, waiter);
    waiter->is_gone = true;
}

static void take_affinity(struct waits *waits, struct waiter *waiter,
                          const struct trace_record *record)
{
    uint64_t so_far_ns = idle_ns(waits, waiter) - waiter->idle_then_ns;
    waiter->cpu_set = free_cpus_set(waits->free_cpus, record);
    waiter->idle_then_ns = idle_ns(waits, waiter) - so_far_ns;
}

static void take_change(struct waits *waits, struct waiter *waiter,
                        const struct trace_record *record, const struct address_space *code)
{
    uint64_t start_ns = threads_row(waits->context->threads, waiter->thread)->start_ns;
    switch (record->kind) {
    case TRACE_RUN:
        if (waiter->state == STATE_UNKNOWN && start_ns > waits->epoch_ns && !waits->facts.source)
            enter(waits, waiter, STATE_READY, start_ns);
        // It was woken as it was still leaving its CPU, and no later wake-up has come.
        if (waiter->state == STATE_BLOCKED && waiter->waker)
            change(waits, waiter, STATE_READY, waiter->since_ns);
        waiter->queue_cpu = record->values[0];
        change(waits, waiter, STATE_RUNNING, record->time_ns);
        occupy(waits, waiter, record->values[0]);
        break;
    case TRACE_WAKE:
        waiter->woken_ns = record->time_ns;
        waiter->waker = find_waker(waits, record->values[0], &waiter->waker_row);
        waiter->timer_cpu = record->values[1];
        waiter->timer_us = record->count > 2 ? MIN(record->values[2], UINT32_MAX - 1) + 1 : 0;
        if (waiter->state == STATE_BLOCKED)
            change(waits, waiter, STATE_READY, record->time_ns);
        else if (waiter->timer_us && !waiter->is_bystander) // on its way into the wait
            builder_add_entry(waits->context->builder, PB__JOURNAL__KIND__TIMER_PASSED,
                              record->time_ns, waiter->thread->row, 0,
                              (waiter->timer_us - 1) * UINT64_C(1000));
        break;
    case TRACE_READY_TIME:
        add_ready_time(waits, waiter, record);
        break;
    case TRACE_GONE:
        end_life(waits, waiter, record->time_ns);
        break;
    default:
        take_departure(waits, waiter, record, code);
    }
}

// A thread other than the first that calls exec takes its number, and is not seen to end.
static void take_exec(struct waits *waits, const struct thread *first, uint64_t time_ns)
{
    const struct threads *threads = waits->context->threads;
    advance(waits, time_ns);
    GHashTableIter all;
    g_hash_table_iter_init(&all, waits->waiters);
    for (void *thread, *waiter; g_hash_table_iter_next(&all, &thread, &waiter);) {
        if (thread == first)
            end_run(waits, waiter, time_ns);
        else if (threads_row(threads, thread)->process == threads_row(threads, first)->process)
            end_life(waits, waiter, time_ns);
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
    struct waiter *waiter = thread && !waits->is_suspended ? waiter_of(waits, thread) : NULL;
    if (!waiter || waiter->is_gone || waiter->state != STATE_UNKNOWN ||
        change.values[1] < TRACE_RUN || change.values[1] > TRACE_PREEMPT)
        return;
    change.kind = change.values[1];
    advance(waits, change.time_ns);
    take_change(waits, waiter, &change, seen->code);
}

// Divides the time for which a thread is ready between the CPUs that it has waited for.
static void take_migration(struct waits *waits, const struct trace_record *record)
{
    struct thread *thread = threads_known(waits->context->threads, machine_event_signed(record, 0));
    struct waiter *waiter = thread ? waiter_of(waits, thread) : NULL;
    if (!waiter || waiter->state != STATE_READY)
        return;
    advance(waits, record->time_ns);
    waiter->queue_cpu = (uint16_t)machine_event_signed(record, 1) + 1;
    change(waits, waiter, STATE_READY, record->time_ns);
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
        waiter_of(waits, threads_known(waits->context->threads, record->tid))->is_forced = true;
    if (record->kind == TRACE_STATE)
        take_state(waits, seen);
    if ((record->kind < TRACE_RUN || record->kind > TRACE_RESUME) && record->kind != TRACE_AFFINITY)
        return;
    struct thread *thread = threads_known(waits->context->threads, record->tid);
    if (record->kind == TRACE_AFFINITY && thread)
        take_affinity(waits, waiter_of(waits, thread), record);
    if (record->kind == TRACE_AFFINITY)
        return;
    // What was lost before a resumption did not last until it.
    if (record->kind == TRACE_RESUME)
        suspend(waits);
    advance(waits, record->time_ns);
    if (record->kind == TRACE_SUSPEND)
        suspend(waits);
    if (record->kind == TRACE_RESUME) {
        waits->is_suspended = false;
        waits->epoch_ns = record->time_ns;
    }
    if (thread && record->kind < TRACE_SUSPEND && !waits->is_suspended &&
        !waiter_of(waits, thread)->is_gone)
        take_change(waits, waiter_of(waits, thread), record, seen->code);
}

// Ends the waits that are still open.
static void finish(void *self, Pb__Target *target)
{
    struct waits *waits = self;
    const Pb__Losses *losses = waits->context->account->losses;
    struct builder *builder = waits->context->builder;
    advance(waits, target->end_ns);
    suspend(waits);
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
