// Context switches. They give each thread's CPU time and, for `threading`, its states.
#include <sys/param.h>

#include "agent/os/procfs.h"
#include "agent/sources/affinity.h"
#include "agent/sources/perf/source.h"
#include "proto/clock.h"

#define TELL_NS (200 * NS_PER_MS)
#define WORTH_READING_NS (10 * NS_PER_MS)

enum {
    SWITCH_OUT_PREEMPT = 1 << 14,
    MAX_READINGS = 32, // at a time, so that the rings are not kept waiting
};

struct switch_source {
    struct perf_source base;
    uint64_t tell_ns, stolen_then_ns;
    bool is_telling;
    unsigned readings_left;
};

static bool is_wanted(const struct perf_context *context)
{
    return context->sees_switches;
}

static void prepare(struct perf_source *source)
{
    source->attr = perf_source_attr(source->context, PERF_COUNT_SW_DUMMY);
    source->attr.context_switch = 1;
    source->context->switches = source;
    ((struct switch_source *)source)->stolen_then_ns =
        procfs_stolen_ns() - recorder_losses(source->context->recorder)->stolen_ns;
}

// The scheduler counts a thread's time on all CPUs, sampled or not.
static void allow_readings(struct switch_source *source)
{
    source->readings_left = source->base.context->start->n_cpus ? 0 : MAX_READINGS;
}

static void start_count(void *context, struct thread *thread)
{
    struct switch_source *source = context;
    uint64_t count_ns = source->readings_left ? procfs_scheduler_ns(thread->id) : 0;
    source->readings_left -= !!source->readings_left;
    thread->cpu.scheduler_then_ns = count_ns ? count_ns + 1 : 0;
}

static void set_on(struct perf_source *base, bool on)
{
    struct switch_source *source = (struct switch_source *)base;
    if (on && !base->context->on) {
        allow_readings(source);
        tasks_each(base->context->tasks, start_count, source);
    }
    for (size_t i = 0; i < perf_source_count(base); i++)
        perf_event_switch(perf_source_event(base, i), on);
}

static void read_count(void *context, struct thread *thread)
{
    struct switch_source *source = context;
    if (thread->cpu.untold_ns < WORTH_READING_NS || !source->readings_left)
        return;
    source->readings_left--;
    uint64_t count_ns = procfs_scheduler_ns(thread->id);
    thread->cpu.scheduler_now_ns = count_ns ? count_ns + 1 : 0;
}

// The scheduler's own count leaves out what a hypervisor took. It is read just before the moment
// up to which the rings are drained, so that both counts end there.
static void before_drain(struct perf_source *base, bool is_last)
{
    struct switch_source *source = (struct switch_source *)base;
    source->is_telling = is_last || (base->context->on && system_now_ns() >= source->tell_ns);
    if (!source->is_telling)
        return;
    uint64_t stolen_ns = procfs_stolen_ns();
    recorder_losses(base->context->recorder)->stolen_ns =
        stolen_ns - MIN(source->stolen_then_ns, stolen_ns);
    allow_readings(source);
    tasks_each(base->context->tasks, read_count, source);
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    struct switch_source *source = (struct switch_source *)base;
    struct perf_context *context = base->context;
    PERF_EACH_CPU (cpu, context) {
        struct occupancy *occupancy = perf_occupancy(context, *cpu, until_ns);
        occupancy_charge(occupancy, context->tasks, until_ns);
        if (is_last)
            occupancy_forget(occupancy, until_ns);
        if (!context->cpus[*cpu].room_ns && perf_source_is_losing(base, *cpu))
            context->cpus[*cpu].room_ns = system_now_ns();
    }
    if (!source->is_telling)
        return;
    tasks_tell_cpu_time(context->tasks, is_last ? 0 : until_ns);
    source->tell_ns = until_ns + TELL_NS;
}

static void trace_state(const struct perf_context *context, const struct ring_record *record,
                        struct thread *thread, enum trace_kind kind)
{
    struct thread_notes *notes = &thread->notes;
    bool is_located = notes->state == THREAD_LOCATED && kind == TRACE_BLOCK;
    if (kind == TRACE_BLOCK)
        affinity_follow(context->recorder, thread, record->time_ns);
    recorder_event(context->recorder, kind, thread->id.tid, record->time_ns,
                   kind == TRACE_RUN ? (uint64_t)record->cpu + 1
                   : is_located      ? notes->futex_addr
                                     : 0);
    notes->state = is_located && notes->knows_call ? THREAD_LOCATED
                   : kind == TRACE_BLOCK           ? THREAD_UNTOLD
                                                   : THREAD_RUNNING;
    notes->futex_addr = 0;
    notes->last_change = kind;
    notes->last_cpu = kind == TRACE_RUN ? record->cpu + 1 : 0;
}

static void tell_hold_up(const struct perf_context *context, const struct thread *thread,
                         uint64_t time_ns)
{
    const struct thread_clock *clock = &thread->clock;
    if (clock->is_runnable && clock->left_ns > clock->entered_ns &&
        time_ns > clock->left_ns + REGION_LEAST_HOLD_UP_NS)
        recorder_event(context->recorder, TRACE_HELD_UP, thread->id.tid, time_ns,
                       time_ns - clock->left_ns);
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct perf_context *context = source->context;
    unsigned misc = record->header.misc;
    context->cpus[record->cpu].room_ns = 0;
    if (!context->on)
        return;
    // Where all are followed, sonde's own threads are too.
    bool is_followed =
        context->sampler->started.sees_bystanders || scope_has(context->scope, record->id.pid);
    struct thread *thread = (int32_t)record->id.tid > 0 && is_followed
                                ? tasks_discover(context->tasks, record->id)
                                : NULL;
    bool enters = thread && !(misc & PERF_RECORD_MISC_SWITCH_OUT);
    if (thread) {
        perf_assign_role(context, thread, record->time_ns);
        context->cpus[record->cpu].is_spared &= thread->role > ROLE_CHOSEN;
    }
    if (thread && !thread->ended && source_is_on(context->start, AGENT_WAITS))
        trace_state(context, record, thread,
                    enters                      ? TRACE_RUN
                    : misc & SWITCH_OUT_PREEMPT ? TRACE_PREEMPT
                                                : TRACE_BLOCK);
    occupancy_switch(&context->cpus[record->cpu].occupancy, context->tasks,
                     enters ? record->id.tid : 0, record->time_ns);
    if (enters && source_is_on(context->start, AGENT_OPENMP))
        tell_hold_up(context, thread, record->time_ns);
    if (thread)
        *(enters ? &thread->clock.entered_ns : &thread->clock.left_ns) = record->time_ns;
    if (thread && !(thread->clock.is_runnable = enters || misc & SWITCH_OUT_PREEMPT)) {
        thread->clock.blocks++;
        thread->clock.slept_ns = thread->cpu.total_ns;
    }
}

// Who had the CPU since the last record is unknown.
static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    recorder_losses(source->context->recorder)->switches += count;
    occupancy_forget(&source->context->cpus[cpu].occupancy, time_ns);
}

const struct perf_source_kind perf_switch_source = {
    .size = sizeof(struct switch_source),
    .event_size = sizeof(struct perf_event),
    .ring_bytes = 2 << 20,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .set_on = set_on,
    .before_drain = before_drain,
    .after_drain = after_drain,
    .take = take,
    .lose = lose,
};
