// Samples CPU time, by a timer or by cycles, and chooses which of its clocks does so where.
#include "agent/sources/perf/clock.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/sources/perf/cpu_sample.h"
#include "agent/sources/perf/timer.h"
#include "proto/clock.h"

#define REVIEW_NS (15 * NS_PER_MS)
#define LAUNCH_NS (100 * NS_PER_MS) // until which a launch is taken to start brief threads
// For which a CPU keeps its own clock once it is idle. Brief threads come and go between CPUs, and
// each change of clocks loses some samples.
#define LINGER_NS (250 * NS_PER_MS)

enum {
    MAX_FINE_RATIO = 16,
    // The period, in what an interrupt costs: as a rule, and where that would be too coarse to
    // help.
    FINE_COST_RATIO = 16,
    LEAST_COST_RATIO = 10,
    USEFUL_FINE_RATIO = 4,
    // In intervals. A new thread's first half period is never sampled: over 1% of a brief one.
    BRIEF_LIFE = 40,
    MIN_LIFE = 3, // in periods
    // So many threads that have each used so few intervals may all turn out to be brief.
    CROWD = 16,
    YOUNG_LIFE = 16,
    MEMORY = 256,
    BACKUP_DOUBT = 8,
    LONG_BURST = 8, // of work between sleeps
    // Of one period. They grow with the run.
    MIN_OWN_SAMPLES = 64,
    MIN_INHERITED_SAMPLES = 32,
    PERIODS_IN_RUN = 16,
    // In percent. On a CPU that is idle for more, a clock of its own would keep it awake. One that
    // has it keeps it down to half as much.
    BUSY = 30,
    BUSY_IN_OVERVIEW = 10,
    BUSY_WITH_TOO_BRIEF = 4,
    NEVER_BUSY = 100,
    MANY_TURNS = 2, // in an interval
};

static uint64_t interval_ns(const struct clock_source *source)
{
    return source->base.context->sampler->started.interval_ns;
}

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_CPU;
}

// In the clock's own unit.
static uint64_t period_of(const struct clock_source *source, uint64_t period_ns)
{
    uint64_t cycles = source->base.context->cycles;
    return cycles ? cycles * (period_ns * 1024 / interval_ns(source)) / 1024 : period_ns;
}

static uint64_t choose_fine_period(const struct clock_source *source)
{
    uint64_t period_ns = MAX(interval_ns(source) / MAX_FINE_RATIO, source->least_ns);
    uint64_t cost_ns = timer_cost_ns();
    period_ns =
        MAX(period_ns, MIN(FINE_COST_RATIO * cost_ns, interval_ns(source) / USEFUL_FINE_RATIO));
    period_ns = MAX(period_ns, LEAST_COST_RATIO * cost_ns);
    return period_ns > interval_ns(source) / 2 ? 0 : period_of(source, period_ns);
}

// The kernel can lower its limit on the rate at any time.
static void follow_limit(struct clock_source *source)
{
    uint64_t least_ns = timer_min_period_ns();
    if (least_ns <= source->least_ns || source->tick_ns || !source->base.context->sees_switches)
        return;
    source->least_ns = least_ns;
    source->usual_period = period_of(source, MAX(least_ns, interval_ns(source)));
    source->fine_period = source->fine_period ? choose_fine_period(source) : 0;
    CLOCK_EACH (event, source)
        if (event->kind != CLOCK_FINE || source->fine_period)
            clock_change_period(source, event, PERIOD_AGAINST_TIMERS);
}

static void prepare(struct perf_source *base)
{
    struct clock_source *source = (struct clock_source *)base;
    struct perf_context *context = base->context;
    context->clock = base;
    struct perf_event_attr *attr = &base->attr;
    *attr = perf_source_stack_attr(context, PERF_COUNT_SW_CPU_CLOCK,
                                   context->sampler->started.stack_bytes);
    attr->sample_type |= PERF_SAMPLE_PERIOD;
    attr->sample_regs_user |= arch.registers.optional;
    attr->exclude_idle = !context->start->system_wide && !context->cycles; // not every PMU can
    if (context->cycles) {
        attr->type = PERF_TYPE_HARDWARE;
        attr->config = PERF_COUNT_HW_CPU_CYCLES;
        attr->exclude_hv = 0;
    }
    const struct buffer *cpus = perf_rings_cpus(context->rings);
    source->cpus = must_alloc((BUFFER_END(cpus, int)[-1] + 1) * sizeof *source->cpus);
    source->random = system_now_ns();
    source->tick_ns = context->cycles ? 0 : context->tick_ns;
    source->least_ns = timer_min_period_ns();
    source->usual_period =
        source->tick_ns ? PERIOD_EVERY_TICK_NS : context->cycles ?: interval_ns(source);
    source->may_reopen = context->subject != PERF_ALL_TASKS && !source->tick_ns;
    source->may_use_cpus = source->may_reopen && context->sees_kernel && !context->cycles;
    source->may_use_cpus |= source_is_on(context->start, AGENT_OVERVIEW) && context->sees_switches;
    source->fine_period = source->may_reopen && !context->tick_ns && !context->is_frugal
                              ? choose_fine_period(source)
                              : 0;
    source->on = attr->enable_on_exec;
    source->opened_ns = source->reviewed_ns = system_now_ns();
}

static bool open_for(struct perf_source *base, int tid)
{
    struct clock_source *source = (struct clock_source *)base;
    if (tid < 0) {
        PERF_EACH_CPU (cpu, base->context) {
            const struct perf_cpu *state = &base->context->cpus[*cpu];
            bool *has_clock = &source->cpus[*cpu].has_own_clock;
            if (!*has_clock && (*has_clock = state->is_sampled && !state->is_spared) &&
                !clock_open_cpu(source, *cpu))
                return false;
        }
        return true;
    }
    clock_stop_reopening(source);
    if (!clock_open_thread(source, tid, false))
        return false;
    uint32_t index = BUFFER_COUNT(&source->owners, struct clock_owner) - 1;
    clock_owner_at(source, index)->is_fine = base->context->subject == PERF_FROM_EXEC;
    struct thread *thread = tasks_find(base->context->tasks, tid);
    if (thread) {
        thread->clock.owner = index;
        thread->clock.claims[CLAIM_SAMPLES] = tid;
    }
    return true;
}

static struct clock_owner *owner_of(const struct clock_source *source, const struct thread *thread)
{
    return thread->clock.owner < BUFFER_COUNT(&source->owners, struct clock_owner)
               ? clock_owner_at(source, thread->clock.owner)
               : NULL;
}

static void take_exit(struct perf_source *base, const struct thread *thread)
{
    struct clock_source *source = (struct clock_source *)base;
    struct clock_owner *owner = owner_of(source, thread);
    if (!owner || !thread->was_born || thread->cpu.total_ns >= BRIEF_LIFE * interval_ns(source))
        return;
    owner->brief_ns += BRIEF_LIFE * interval_ns(source);
    owner->life_ns = (7 * (owner->life_ns ?: thread->cpu.total_ns) + thread->cpu.total_ns) / 8;
}

static uint64_t least_life_ns(const struct clock_source *source, bool is_fine)
{
    return MIN_LIFE * (is_fine ? source->fine_period : MAX(interval_ns(source), source->least_ns));
}

// An inherited clock would find such threads only near their ends, and charge all of them there.
static bool is_too_brief(const struct clock_source *source, const struct clock_event *event,
                         const struct thread *thread)
{
    const struct clock_owner *owner = owner_of(source, thread);
    uint64_t least_ns = least_life_ns(source, event->kind == CLOCK_FINE);
    return event->kind != CLOCK_OF_CPU && !source->base.context->cycles && thread->was_born &&
           thread->cpu.total_ns < least_ns && owner && owner->life_ns && owner->life_ns < least_ns;
}

// From the last review until a time.
static bool has_been_busy(const struct clock_source *source, int cpu, uint64_t time_ns,
                          unsigned percent)
{
    return 100 * (source->base.context->cpus[cpu].occupancy.busy_ns -
                  source->cpus[cpu].busy_then_ns) >
           (time_ns - source->reviewed_ns) * percent;
}

// Cycles take more time at one moment than at another, so their time is measured.
static uint64_t period_ns_of(const struct perf_context *context, const struct clock_event *event,
                             const struct ring_record *record, const struct thread *thread)
{
    uint64_t period = record->fields.period % 2 == 0        ? record->fields.period
                      : record->time_ns < event->changed_ns ? event->old_period
                                                            : event->period;
    if (!context->cycles)
        return context->tick_ns ?: period;
    return thread->cpu.total_ns - thread->clock.weighed_ns
               ?: period * context->sampler->started.interval_ns / context->cycles;
}

static void take_sample(struct clock_source *source, struct clock_event *event,
                        struct ring_record *record)
{
    const struct perf_context *context = source->base.context;
    bool is_own = event->base.tid < 0 || (uint32_t)event->base.tid == record->id.tid;
    ++*(is_own ? &event->own_samples : &event->inherited_samples);
    event->samples++;
    context->cpus[record->cpu].struck_ns = record->time_ns;
    struct thread *thread = cpu_sample_thread(&source->base, record, CLAIM_SAMPLES);
    uint64_t carried_ns = 0;
    if (is_own && record->time_ns >= event->changed_ns) {
        carried_ns = event->carried_ns;
        event->carried_ns = 0;
        event->begun_ns = event->base.tid < 0 || !thread ? record->time_ns : thread->cpu.total_ns;
    }
    if (!thread)
        return;
    if (event->kind != CLOCK_OF_CPU && event->base.fd >= 0)
        thread->clock.owner = event->owner;
    if (is_own && event->kind != CLOCK_OF_CPU)
        period_watch_sample(&event->watch, thread->cpu.total_ns - thread->clock.slept_ns);
    uint64_t period_ns = period_ns_of(context, event, record, thread);
    uint64_t *mean_ns = &source->cpus[record->cpu].period_ns;
    *mean_ns = *mean_ns ? (7 * *mean_ns + period_ns) / 8 : period_ns;
    // A thread's first sample comes a whole period after its start, where half of one is due. The
    // kernel uses some of that to start a thread, and all of it to start a process.
    if (!is_own && thread->was_born && thread->id.tid != thread->id.pid && !context->cycles &&
        !thread->clock.weighed_ns && thread->cpu.total_ns - period_ns / 8 * 7 < period_ns / 2)
        carried_ns = period_ns / 8 * 3;
    thread->clock.weighed_ns = thread->cpu.total_ns;
    uint32_t overruns = cpu_sample_overruns(context, thread, record, period_ns, carried_ns);
    period_ns += carried_ns / (overruns + UINT64_C(1));
    uint64_t span_ns = period_ns * (overruns + UINT64_C(1));
    source->sampled_ns += span_ns;
    if (owner_of(source, thread))
        owner_of(source, thread)->cpu_ns += span_ns;
    // One that is about to get its own clock has too few such samples to matter.
    bool is_cpu_busy =
        source->may_use_cpus &&
        has_been_busy(source, record->cpu, record->time_ns + REVIEW_NS, BUSY_WITH_TOO_BRIEF);
    if (!is_cpu_busy && is_too_brief(source, event, thread))
        return;
    if (event->kind == CLOCK_FINE || (source->tick_ns && period_ns < interval_ns(source))) {
        uint32_t count = period_thin(&source->cpus[record->cpu].thinning, span_ns,
                                     interval_ns(source), &source->random);
        if (!count)
            return;
        period_ns = interval_ns(source);
        overruns = count - 1;
    }
    cpu_sample_record(&source->base, thread, record, period_ns, overruns);
}

// If it happens again and again, the few samples that are allowed come at the same moments after
// each tick.
static void take_throttle(struct clock_source *source, const struct ring_record *record)
{
    const struct perf_context *context = source->base.context;
    uint64_t *last_ns = &source->cpus[record->cpu].throttle_ns;
    if (record->time_ns - *last_ns < THROTTLED_NS && !context->is_frugal)
        context->cpus[record->cpu].throttled_ns = record->time_ns + THROTTLED_NS;
    *last_ns = record->time_ns;
    source->is_throttled = true;
}

static void take(struct perf_source *base, struct ring_record *record)
{
    struct perf_cpu *cpu = &base->context->cpus[record->cpu];
    struct clock_event *event = perf_source_find(base, record->fields.event_id);
    if (record->header.type == PERF_RECORD_THROTTLE)
        take_throttle((struct clock_source *)base, record);
    if (record->header.type != PERF_RECORD_SAMPLE)
        occupancy_excuse(&cpu->occupancy, record->time_ns);
    else if (event && record->time_ns >= cpu->throttled_ns)
        take_sample((struct clock_source *)base, event, record);
}

// The backup's time is known only roughly, so a small shortfall is not taken for a loss.
static void lose(struct perf_source *base, int number, uint64_t time_ns, uint64_t count)
{
    struct clock_source *source = (struct clock_source *)base;
    struct perf_cpu *cpu = &base->context->cpus[number];
    occupancy_excuse(&cpu->occupancy, time_ns);
    uint64_t lost_ns = count * (source->cpus[number].period_ns ?: interval_ns(source));
    uint64_t doubt_ns =
        base->context->is_frugal ? 0 : cpu->backed_ns / 4 + BACKUP_DOUBT * interval_ns(source);
    if (lost_ns > cpu->backed_ns + doubt_ns)
        recorder_losses(base->context->recorder)->ring +=
            (lost_ns - cpu->backed_ns) / interval_ns(source) ?: 1;
    cpu->backed_ns = 0;
}

static void count_born(void *count, struct thread *thread)
{
    *(uint32_t *)count += thread->was_born && thread->cpu.total_ns;
}

// Exits would tell too late about threads that all end together.
static bool has_young_crowd(const struct clock_source *source)
{
    uint32_t count = 0;
    tasks_each(source->base.context->tasks, count_born, &count);
    return count >= CROWD && source->sampled_ns < interval_ns(source) * YOUNG_LIFE * count;
}

// Returns how busy a CPU must be, in percent, to be given a clock of its own.
static unsigned review_owners(struct clock_source *source, uint64_t now_ns)
{
    bool is_launching = source->base.context->subject == PERF_FROM_EXEC &&
                        now_ns < source->opened_ns + LAUNCH_NS &&
                        source->sampled_ns < BRIEF_LIFE * interval_ns(source);
    bool is_crowded = has_young_crowd(source);
    is_launching |= is_crowded;
    unsigned busy = is_crowded ? BUSY : NEVER_BUSY;
    for (size_t i = 0; i < BUFFER_COUNT(&source->owners, struct clock_owner); i++) {
        struct clock_owner *owner = clock_owner_at(source, i);
        for (; owner->cpu_ns > MEMORY * interval_ns(source); owner->cpu_ns /= 2)
            owner->brief_ns /= 2;
        if (owner->brief_ns > owner->cpu_ns)
            busy = MIN(busy, owner->life_ns < least_life_ns(source, source->fine_period)
                                 ? BUSY_WITH_TOO_BRIEF
                                 : BUSY);
        owner->is_fine = owner->brief_ns > owner->cpu_ns || is_launching;
    }
    return busy;
}

// The kernel stops one thread's timers and starts the next one's at each turn.
static bool is_switching(const struct clock_source *source, int number, uint64_t now_ns)
{
    const struct perf_cpu *cpu = &source->base.context->cpus[number];
    uint32_t turns = cpu->occupancy.turns - source->cpus[number].turns_then;
    return cpu->is_sampled && source->base.context->subject != PERF_ALL_TASKS &&
           has_been_busy(source, number, now_ns, BUSY >> cpu->is_switching) &&
           turns * interval_ns(source) >
               (now_ns - source->reviewed_ns) * (MANY_TURNS >> cpu->is_switching);
}

// A CPU's clock runs on from one thread to the next, so it sees their beginnings at no extra cost.
static void review_cpus(struct clock_source *source, unsigned busy, uint64_t now_ns)
{
    struct perf_context *context = source->base.context;
    bool sees_all = context->subject == PERF_ALL_TASKS;
    source->may_use_cpus &= sees_all || !context->spares_strangers;
    PERF_EACH_CPU (number, context) {
        struct clock_cpu *cpu = &source->cpus[*number];
        struct perf_cpu *state = &context->cpus[*number];
        bool switches = is_switching(source, *number, now_ns);
        bool wants =
            source->may_use_cpus &&
            (switches || (busy != NEVER_BUSY &&
                          has_been_busy(source, *number, now_ns, busy >> cpu->has_own_clock)));
        cpu->wanted_ns = wants ? now_ns : cpu->wanted_ns;
        wants |= source->may_use_cpus && cpu->has_own_clock && !sees_all && busy != NEVER_BUSY &&
                 now_ns < cpu->wanted_ns + LINGER_NS;
        if (wants && !cpu->has_own_clock)
            wants = source->may_use_cpus =
                (sees_all || !source->base.stack_bytes || perf_may_meet_strangers(context)) &&
                clock_open_cpu(source, *number);
        cpu->has_own_clock = wants;
        state->is_switching = wants && switches;
        cpu->busy_then_ns = state->occupancy.busy_ns;
        cpu->turns_then = state->occupancy.turns;
    }
}

static void set_on(struct perf_source *base, bool on)
{
    struct clock_source *source = (struct clock_source *)base;
    if (on && source_is_on(base->context->start, AGENT_OVERVIEW)) {
        source->opened_ns = system_now_ns();
        open_for(base, -1);
    }
    if (base->context->spares_strangers && base->context->subject != PERF_ALL_TASKS)
        review_cpus(source, NEVER_BUSY, system_now_ns());
    source->on = on;
    clock_apply(source);
}

// A period that begins during a sleep misses the beginning of the next burst, so it is better
// changed while the thread runs.
static bool is_due_for_bursts(struct clock_event *event, const struct thread *thread,
                              uint64_t burst_ns, uint32_t least)
{
    return period_is_in_step(&event->watch, burst_ns) ||
           event->own_samples >= (thread->clock.is_runnable ? least : 4 * least);
}

static void review_period(struct clock_source *source, struct clock_event *event, uint64_t now_ns)
{
    const struct perf_context *context = source->base.context;
    const struct thread *thread =
        event->base.tid > 0 && (event->own_samples || event->inherited_samples)
            ? tasks_find(context->tasks, event->base.tid)
            : NULL;
    uint32_t least = event->samples / PERIODS_IN_RUN;
    uint32_t blocks = thread ? thread->clock.blocks - event->blocks_then : 0;
    uint64_t burst_ns = blocks ? (thread->cpu.total_ns - event->used_then_ns) / blocks : UINT64_MAX;
    bool has_bursts = burst_ns < LONG_BURST * interval_ns(source);
    // An owner's period is also the one that its next threads inherit.
    bool has_heirs = event->kind != CLOCK_OF_CPU &&
                     clock_owner_at(source, event->owner)->brief_ns &&
                     event->inherited_samples >= MAX(MIN_INHERITED_SAMPLES, least / 4);
    if (!has_heirs &&
        !(has_bursts ? is_due_for_bursts(event, thread, burst_ns, MAX(MIN_OWN_SAMPLES, least))
                     : event->own_samples >= MAX(MIN_OWN_SAMPLES, least)))
        return;
    uint64_t own_now_ns = thread ? thread->cpu.total_ns : now_ns;
    if (!context->cycles && !source->tick_ns && event->own_samples && own_now_ns > event->begun_ns)
        event->carried_ns = (own_now_ns - event->begun_ns) % event->period;
    event->begun_ns = event->used_then_ns = own_now_ns;
    event->blocks_then += blocks;
    clock_change_period(source, event,
                        has_heirs || has_bursts ? PERIOD_AGAINST_STARTS : PERIOD_AGAINST_TIMERS);
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    struct clock_source *source = (struct clock_source *)base;
    if (is_last || !source->on || until_ns < source->reviewed_ns + REVIEW_NS)
        return;
    for (size_t i = perf_source_count(base); i-- > 0;)
        if (((struct perf_event *)perf_source_event(base, i))->fd < 0)
            buffer_splice(&base->events, i * sizeof(struct clock_event), sizeof(struct clock_event),
                          0);
    if (source->is_throttled)
        follow_limit(source);
    if (base->context->subject != PERF_ALL_TASKS) {
        clock_reopen(source, until_ns);
        review_cpus(source, review_owners(source, until_ns), until_ns);
    } else if (source->may_use_cpus) {
        // Only a sample shows a thread that has run since before the start.
        if (until_ns < source->opened_ns + LAUNCH_NS + MIN_LIFE * interval_ns(source))
            return;
        review_cpus(source, BUSY_IN_OVERVIEW, until_ns);
    } else {
        open_for(base, -1);
    }
    clock_apply(source);
    CLOCK_EACH (event, source)
        if (event->kind == CLOCK_OF_CPU && !event->on)
            fd_close(&event->base.fd);
        else if (event->on && base->context->sees_switches) // unsafe on a running one before 4.2
            review_period(source, event, until_ns);
    source->reviewed_ns = until_ns;
    source->is_throttled = false;
}

static void forget_clocks(struct perf_source *base)
{
    struct clock_source *source = (struct clock_source *)base;
    for (size_t i = 0; i < BUFFER_COUNT(&source->owners, struct clock_owner); i++)
        close(clock_owner_at(source, i)->anchor_fd);
    source->owners.size = source->reopened_ns = 0;
    PERF_EACH_CPU (cpu, base->context)
        source->cpus[*cpu].has_own_clock = false;
}

static void release(struct perf_source *base)
{
    struct clock_source *source = (struct clock_source *)base;
    forget_clocks(base);
    buffer_release(&source->owners);
    free(source->cpus);
}

const struct perf_source_kind perf_clock_source = {
    .size = sizeof(struct clock_source),
    .event_size = sizeof(struct clock_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .before_reopening = forget_clocks,
    .set_on = set_on,
    .after_drain = after_drain,
    .take = take,
    .take_exit = take_exit,
    .lose = lose,
    .release = release,
};
