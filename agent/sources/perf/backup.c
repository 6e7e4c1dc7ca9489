// A second, slower clock whose samples hold only the top of the stack. While a real-time thread
// keeps the agent from running, the ring of whole stacks is full after some 50 ms, and this one
// lasts for over a second. Its samples count only where the first clock's are missing.
#include <errno.h>
#include <sys/param.h>

#include "agent/sources/perf/cpu_sample.h"
#include "agent/sources/perf/period.h"
#include "proto/clock.h"

#define STALL_NS (1500 * NS_PER_MS)

enum {
    // Thousandths of the interval. Nobody can change it during a stall, so it is the one that keeps
    // step with round times least: two plus the golden ratio.
    PERIOD = 3618,
    OTHER_FIELD_BYTES = 560,
    MAX_STACK_BYTES = 4096,
    MIN_PERIODS = 8,
};

struct backup_event {
    struct perf_event base;
    bool on;
};

static uint64_t period_ns(const struct perf_context *context)
{
    return context->tick_ns
               ?: MAX(context->sampler->started.interval_ns, NS_PER_MS) * PERIOD / 1000;
}

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_CPU && !context->is_frugal;
}

static void prepare(struct perf_source *source)
{
    const struct perf_context *context = source->context;
    size_t record_bytes =
        perf_rings_bytes(context->rings, source->index) * period_ns(context) / STALL_NS;
    size_t stack_bytes = MIN(record_bytes - MIN(record_bytes, OTHER_FIELD_BYTES), MAX_STACK_BYTES);
    source->attr =
        perf_source_stack_attr(context, PERF_COUNT_SW_CPU_CLOCK,
                               MIN(stack_bytes, context->sampler->started.stack_bytes) & ~7);
    source->attr.sample_period = context->tick_ns ? PERIOD_EVERY_TICK_NS : period_ns(context);
    source->attr.exclude_idle = 1;
}

static bool add(struct perf_source *source, int tid, int cpu)
{
    struct perf_event_attr attr = source->attr;
    if (tid < 0)
        attr.inherit = attr.inherit_thread = attr.enable_on_exec = 0;
    struct backup_event *event = perf_source_add(source, &attr, tid, cpu);
    if (event)
        event->on = attr.enable_on_exec;
    return event;
}

static bool open_for(struct perf_source *source, int tid)
{
    PERF_EACH_CPU (cpu, source->context) {
        const struct perf_cpu *state = &source->context->cpus[*cpu];
        if (state->is_sampled && !(tid < 0 && state->is_spared) && !add(source, tid, *cpu) &&
            errno != ENODEV)
            return false;
    }
    return true;
}

// Where threads take turns often, the CPU's own event replaces theirs.
static void set_on(struct perf_source *source, bool on)
{
    const struct perf_context *context = source->context;
    PERF_EACH_CPU (cpu, context) {
        struct perf_cpu *state = &context->cpus[*cpu];
        if (state->is_switching && !state->has_own_backup)
            state->has_own_backup = add(source, -1, *cpu);
    }
    for (size_t i = 0; i < perf_source_count(source); i++) {
        struct backup_event *event = perf_source_event(source, i);
        const struct perf_cpu *state = &context->cpus[event->base.cpu];
        bool runs = on && (context->subject == PERF_ALL_TASKS ||
                           (event->base.tid < 0) == (state->is_switching && state->has_own_backup &&
                                                     !context->spares_strangers));
        if (runs != event->on)
            perf_event_switch(&event->base, event->on = runs);
    }
}

static void before_reopening(struct perf_source *source)
{
    PERF_EACH_CPU (cpu, source->context)
        source->context->cpus[*cpu].is_switching = source->context->cpus[*cpu].has_own_backup =
            false;
}

static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    (void)until_ns;
    set_on(source, source->context->on && !is_last);
}

static void take(struct perf_source *source, struct ring_record *record)
{
    const struct perf_context *context = source->context;
    struct perf_cpu *cpu = &context->cpus[record->cpu];
    bool is_throttled = record->time_ns < cpu->throttled_ns;
    bool is_handed_over = record->time_ns > context->handover_begin_ns &&
                          record->time_ns < context->handover_end_ns &&
                          record->time_ns > cpu->struck_ns + period_ns(context) / 2;
    // If the kernel suspends this one too, it keeps step with the tick, and nothing can stand in.
    if (record->header.type == PERF_RECORD_THROTTLE)
        cpu->backup_throttled_ns = record->time_ns + THROTTLED_NS;
    if (record->header.type != PERF_RECORD_SAMPLE || record->time_ns < cpu->backup_throttled_ns ||
        (!is_throttled && !is_handed_over && !perf_source_is_losing(context->clock, record->cpu)))
        return;
    struct thread *thread = cpu_sample_thread(source, record, CLAIM_BACKUP);
    uint32_t overruns =
        thread ? cpu_sample_overruns(context, thread, record, period_ns(context), 0) : 0;
    // It strikes every new thread at the same moments, which would distort a brief one.
    if (thread && thread->was_born && !is_handed_over &&
        thread->cpu.total_ns < MIN_PERIODS * period_ns(context))
        return;
    cpu->backed_ns += is_throttled || is_handed_over ? 0 : period_ns(context);
    if (!thread)
        return;
    thread->clock.weighed_ns = thread->cpu.total_ns;
    recorder_losses(context->recorder)->backup++;
    cpu_sample_record(source, thread, record, period_ns(context), overruns);
}

// The clock counts what neither has sampled.
static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)source, (void)cpu, (void)time_ns, (void)count;
}

const struct perf_source_kind perf_backup_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct backup_event),
    .ring_bytes = 1 << 20,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .before_reopening = before_reopening,
    .set_on = set_on,
    .after_drain = after_drain,
    .take = take,
    .lose = lose,
};
