// Opens, switches and replaces the sampling clock's events.
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/sources/perf/clock.h"
#include "proto/clock.h"

#define SETTLE_NS (10 * NS_PER_MS) // for forks that were under way

// Times are in intervals.
enum {
    LONG_LIFE = 16,
    MIN_REOPENING_TIME = 16,
    TIME_FOR_EACH_LONG_LIFE = 16,
    TIME_FOR_EACH_EVENT = 1,
    MAX_REOPENED_EVENTS = 512,
    MAX_EVENTS_FOR_CHAINS = 4096, // which are reopened only once
};

void clock_change_period(struct clock_source *source, struct clock_event *event,
                         enum period_spread spread)
{
    uint64_t mean = event->kind == CLOCK_FINE ? source->fine_period : source->usual_period;
    uint64_t period = period_next(&event->series, mean, spread, &source->random);
    event->own_samples = event->inherited_samples = 0;
    event->watch = (struct period_watch){0};
    if (source->tick_ns || ioctl(event->base.fd, PERF_EVENT_IOC_PERIOD, &period) != 0)
        return;
    event->old_period = event->period;
    event->period = period;
    event->changed_ns = system_now_ns();
}

static bool add_event(struct clock_source *source, enum clock_kind kind, int tid, int cpu,
                      bool is_waiting)
{
    struct perf_event_attr attr = source->base.attr;
    bool is_fine = kind == CLOCK_FINE;
    if (kind == CLOCK_OF_CPU)
        attr.inherit = attr.inherit_thread = 0;
    attr.enable_on_exec &=
        kind != CLOCK_OF_CPU && !is_waiting && is_fine == (source->fine_period != 0);
    attr.sample_period = (is_fine ? source->fine_period : source->usual_period) | 1;
    bool had_kernel = !attr.exclude_kernel;
    struct clock_event *event = perf_source_add(&source->base, &attr, tid, cpu);
    if (!event)
        return errno == ENODEV && (tid > 0 || source->base.context->subject == PERF_ALL_TASKS);
    source->base.attr.sample_regs_user = attr.sample_regs_user;
    source->base.context->sees_kernel &= !had_kernel || !attr.exclude_kernel;
    event->kind = kind;
    event->owner = BUFFER_COUNT(&source->owners, struct clock_owner) - 1;
    event->on = attr.enable_on_exec;
    event->is_waiting = is_waiting;
    event->period = attr.sample_period;
    clock_change_period(source, event, PERIOD_AGAINST_TIMERS);
    return true;
}

bool clock_open_cpu(struct clock_source *source, int cpu)
{
    return add_event(source, CLOCK_OF_CPU, -1, cpu, false);
}

bool clock_open_thread(struct clock_source *source, int tid, bool is_waiting)
{
    // The kernel swaps the events of a thread and its child when one follows the other on a CPU,
    // and a short-lived child then takes the parent's with it. An event that is not inherited
    // keeps them apart.
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_DUMMY);
    struct clock_owner owner = {tid, perf_open(&attr, tid, -1), .is_waiting = is_waiting};
    if (owner.anchor_fd < 0)
        return false;
    buffer_append(&source->owners, &owner, sizeof owner);
    PERF_EACH_CPU (cpu, source->base.context)
        if (source->base.context->cpus[*cpu].is_sampled &&
            (!add_event(source, CLOCK_USUAL, tid, *cpu, is_waiting) ||
             (source->fine_period && !add_event(source, CLOCK_FINE, tid, *cpu, is_waiting))))
            return false;
    return true;
}

static bool should_run(const struct clock_source *source, const struct clock_event *event)
{
    bool of_cpu = source->cpus[event->base.cpu].has_own_clock;
    if (!source->on || event->is_waiting || event->base.fd < 0)
        return false;
    return event->kind == CLOCK_OF_CPU
               ? of_cpu
               : !of_cpu &&
                     (event->kind == CLOCK_FINE) ==
                         (source->fine_period && clock_owner_at(source, event->owner)->is_fine);
}

// Those that stop go first, so that no time is sampled twice. If the agent is preempted in
// between, the backup clock stands in.
void clock_apply(struct clock_source *source)
{
    struct perf_context *context = source->base.context;
    uint64_t begin_ns = system_now_ns();
    for (int on = 0; on < 2; on++)
        CLOCK_EACH (event, source)
            if (event->on != on && should_run(source, event) == on) {
                perf_event_switch(&event->base, event->on = on);
                context->handover_begin_ns = begin_ns;
                context->handover_end_ns = source->on ? system_now_ns() : 0;
            }
}

struct survey {
    struct clock_source *source;
    size_t threads, long_lives;
    uint64_t inherited_ns;
    bool has_unsampled, has_failed, wants_chains;
};

static void survey_thread(void *context, struct thread *thread)
{
    struct survey *survey = context;
    const struct clock_source *source = survey->source;
    uint64_t used_ns = thread->cpu.total_ns - thread->clock.base_ns;
    survey->threads++;
    survey->wants_chains |= arch.chains_stacks && thread->clock.wants_chains;
    if (used_ns < LONG_LIFE * source->base.context->sampler->started.interval_ns ||
        clock_owner_at(source, thread->clock.owner)->tid == thread->id.tid)
        return;
    survey->long_lives++;
    survey->inherited_ns += used_ns;
    // A fork that began before its parent had new clocks, and ended after the old ones were gone.
    survey->has_unsampled |= thread->clock.weighed_ns <= thread->clock.base_ns;
    survey->has_unsampled |= source->is_throttled;
}

static size_t count_events(const struct survey *survey)
{
    return 2 * survey->threads *
           BUFFER_COUNT(perf_rings_cpus(survey->source->base.context->rings), int);
}

static bool may_open(const struct survey *survey, size_t most_events)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return count_events(survey) <= MIN(most_events, files.rlim_cur / 8);
}

// Not from the start, since C code may keep any value in the frame pointer's register, also the
// address of a device.
static bool should_add_chains(const struct survey *survey)
{
    const struct perf_source *base = &survey->source->base;
    return arch.chains_stacks && survey->wants_chains && base->attr.exclude_callchain_user &&
           base->context->device_use == DEVICES_UNUSED && may_open(survey, MAX_EVENTS_FOR_CHAINS);
}

// To the events that are opened from now on.
static void add_chains(struct clock_source *source)
{
    source->base.attr.exclude_callchain_user = 0;
    CLOCK_EACH (event, source)
        if (event->kind == CLOCK_OF_CPU) {
            fd_close(&event->base.fd);
            event->on = source->cpus[event->base.cpu].has_own_clock = false;
        }
}

// Each opening costs system calls, and each running thread half a period.
static bool is_worth_reopening(const struct survey *survey)
{
    const struct clock_source *source = survey->source;
    uint64_t interval_ns = source->base.context->sampler->started.interval_ns;
    uint64_t least_ns =
        MAX(MIN_REOPENING_TIME, TIME_FOR_EACH_EVENT * count_events(survey)) * interval_ns;
    if (survey->has_unsampled || source->sampled_ns - source->sampled_at_reopening_ns < least_ns)
        return survey->has_unsampled && may_open(survey, MAX_REOPENED_EVENTS);
    least_ns = MAX(least_ns, TIME_FOR_EACH_LONG_LIFE * survey->long_lives * interval_ns);
    return survey->inherited_ns >= MAX(least_ns, source->sampled_ns / 16) &&
           may_open(survey, MAX_REOPENED_EVENTS);
}

static int find_waiting_owner(const struct clock_source *source, uint32_t tid)
{
    for (size_t i = 0; i < BUFFER_COUNT(&source->owners, struct clock_owner); i++)
        if (clock_owner_at(source, i)->is_waiting && clock_owner_at(source, i)->tid == tid)
            return i;
    return -1;
}

static void open_waiting(void *context, struct thread *thread)
{
    struct survey *survey = context;
    if (!survey->has_failed && find_waiting_owner(survey->source, thread->id.tid) < 0)
        survey->has_failed =
            !clock_open_thread(survey->source, thread->id.tid, true) && errno != ESRCH;
}

// The new owner carries on with what is known of the old one's brief threads.
static void hand_over(void *context, struct thread *thread)
{
    struct clock_source *source = context;
    int index = find_waiting_owner(source, thread->id.tid);
    if (index < 0)
        return;
    const struct clock_owner *old = clock_owner_at(source, thread->clock.owner);
    struct clock_owner *new = clock_owner_at(source, index);
    if (thread->clock.has_forked) {
        new->is_fine = old->is_fine;
        new->cpu_ns = old->cpu_ns;
        new->brief_ns = old->brief_ns;
        new->life_ns = old->life_ns;
    }
    thread->clock.owner = index;
    thread->clock.claims[CLAIM_SAMPLES] = thread->id.tid;
    thread->clock.base_ns = thread->cpu.total_ns;
}

static void shift_owner(void *context, struct thread *thread)
{
    uint32_t gone = *(uint32_t *)context;
    thread->clock.owner -= MIN(thread->clock.owner, gone);
}

// Closed events stay described until their last samples have been read.
static void close_side(struct clock_source *source, bool waiting)
{
    size_t count = BUFFER_COUNT(&source->owners, struct clock_owner);
    uint32_t old_count = 0;
    while (old_count < count && !clock_owner_at(source, old_count)->is_waiting)
        old_count++;
    CLOCK_EACH (event, source) {
        if (event->kind != CLOCK_OF_CPU && event->is_waiting == waiting) {
            fd_close(&event->base.fd);
            event->on = false;
        }
        event->owner -= waiting ? 0 : MIN(event->owner, old_count);
        event->is_waiting = false;
    }
    for (size_t i = count; i-- > 0;) {
        struct clock_owner *owner = clock_owner_at(source, i);
        bool goes = owner->is_waiting == waiting;
        owner->is_waiting = false;
        if (goes) {
            close(owner->anchor_fd);
            buffer_splice(&source->owners, i * sizeof *owner, sizeof *owner, 0);
        }
    }
    if (!waiting)
        tasks_each(source->base.context->tasks, shift_owner, &old_count);
}

void clock_stop_reopening(struct clock_source *source)
{
    close_side(source, true);
    source->reopened_ns = 0;
}

void clock_reopen(struct clock_source *source, uint64_t now_ns)
{
    struct tasks *tasks = source->base.context->tasks;
    bool is_second = source->reopened_ns;
    if (is_second ? now_ns < source->reopened_ns + SETTLE_NS : !source->may_reopen)
        return;
    struct survey survey = {.source = source, .has_failed = source->base.context->has_lost_tasks};
    if (!is_second) {
        tasks_each(tasks, survey_thread, &survey);
        if (should_add_chains(&survey))
            add_chains(source);
        else if (!is_worth_reopening(&survey))
            return;
    }
    // The second time is for threads whose parents had no new clocks yet to pass on.
    tasks_each(tasks, open_waiting, &survey);
    source->reopened_ns = is_second ? 0 : system_now_ns();
    source->sampled_at_reopening_ns = source->sampled_ns;
    source->may_reopen = !survey.has_failed;
    size_t count = BUFFER_COUNT(&source->owners, struct clock_owner);
    if (survey.has_failed || !count || !clock_owner_at(source, count - 1)->is_waiting) {
        clock_stop_reopening(source);
    } else if (is_second) {
        tasks_each(tasks, hand_over, source);
        close_side(source, false);
    }
}
