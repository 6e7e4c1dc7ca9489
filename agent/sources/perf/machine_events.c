// Tracepoints of the whole machine, without stacks: interrupts, priorities, timers and the like.
// The host names each and says what to make of its hits, so that few of them leave the target.
#include <string.h>
#include <sys/param.h>

#include "agent/sources/perf/source.h"
#include "agent/sources/perf/span_sums.h"
#include "agent/sources/perf/tracefs.h"
#include "proto/clock.h"

// A timer's clock that lags by less is the monotonic one, read a moment earlier.
#define SAME_CLOCK_NS (50 * NS_PER_MS)

enum {
    FIELDS = 3,
    FIRST_FIELD = 3, // among a record's values
    NAME_BYTES = 32,
    // A briefer span is left out, unless it is part of a storm: the gap before it is at most so
    // many times its length.
    MIN_SPAN_NS = 20000,
    IMMINENT_NS = 20000, // a timer that is due so soon may expire before its thread blocks
    STORM_GAP = 4,
    TIMER_BITS = 12,
    TIMER_WAYS = 4,
};

struct machine_event {
    struct perf_event base;
    size_t index;
    struct tracefs_field fields[FIELDS];
    struct trace_record last;
    uint64_t end_ns;  // of the last span
    uint32_t segment; // of the last record
    char name[NAME_BYTES];
};

struct machine_source {
    struct perf_source base;
    uint64_t offset_ns; // from the monotonic clock to the last other one
    struct span_sums sums;
    struct perf_timer timers[(1 << TIMER_BITS) + TIMER_WAYS];
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->n_machine_events && context->sees_kernel;
}

static void prepare(struct perf_source *source)
{
    source->attr = perf_source_tracepoint_attr();
}

// What the kernel lacks is left out.
static bool open_for(struct perf_source *source, int tid)
{
    const struct perf_context *context = source->context;
    int fd = tid && !perf_source_count(source) ? tracefs_open() : -1;
    source->attr.disabled = context->subject != PERF_FROM_EXEC || context->start->paused;
    PERF_EACH_CPU (cpu, context)
        for (size_t i = 0; i < context->start->n_machine_events && fd >= 0; i++) {
            const Pb__Tracepoint *point = context->start->machine_events[i];
            struct machine_event *event = perf_source_add_tracepoint(
                source, &source->attr, tracefs_id(fd, point->name), point->filter, -1, *cpu);
            if (!event)
                continue;
            event->index = i;
            bool works = true;
            for (size_t j = 0; j < MIN(point->n_fields, FIELDS); j++)
                works &= tracefs_find_field(fd, point->name, point->fields[j], &event->fields[j]);
            context->sampler->started.machine_events |= (uint32_t)works << i;
            if (!works)
                fd_close(&event->base.fd);
        }
    fd_close(&fd);
    return true;
}

// Its own slot, or else the one that has been due for longest.
static struct perf_timer *find_timer(struct machine_source *source, uint32_t addr)
{
    struct perf_timer *first = &source->timers[addr * 2654435761u >> (32 - TIMER_BITS)],
                      *best = first;
    for (struct perf_timer *timer = first; timer < first + TIMER_WAYS; timer++)
        if (best->addr != addr && (timer->addr == addr || timer->due_ns < best->due_ns))
            best = timer;
    return best;
}

// A loop that has fallen behind does not block. It starts a timer that is already due, or starts
// one again that has expired with nobody waiting.
static void start_timer(const struct perf_context *context, const struct ring_record *record,
                        struct perf_timer *timer, uint32_t addr, uint64_t due_ns)
{
    const struct thread *thread = tasks_find(context->tasks, record->id.tid);
    if (thread && thread->role == ROLE_CHOSEN && !perf_interrupt_flags(record)) {
        uint64_t passed_ns = (timer->addr == addr && timer->is_unheard ? timer->due_ns : due_ns) -
                             thread->timer_offset_ns;
        uint64_t time_ns = MAX(record->time_ns, passed_ns);
        if (passed_ns < record->time_ns + IMMINENT_NS)
            recorder_event(context->recorder, TRACE_TIMER_PASSED, thread->id.tid, time_ns,
                           time_ns - passed_ns);
    }
    *timer = (struct perf_timer){due_ns, .addr = addr};
}

static void take_timer(struct machine_source *source, const struct ring_record *record,
                       struct trace_record *hit, enum machine_use use)
{
    const uint64_t *fields = hit->values + FIRST_FIELD;
    uint64_t time_ns = unzigzag(fields[1]);
    struct perf_timer *timer = find_timer(source, fields[0]);
    struct perf_cpu *cpu = &source->base.context->cpus[record->cpu];
    if (use == USE_TIMER_START) {
        start_timer(source->base.context, record, timer, fields[0], time_ns);
        return;
    }
    cpu->timer = use == USE_TIMER_EXPIRY && timer->addr == (uint32_t)fields[0] ? timer : NULL;
    cpu->timer_tid = record->id.tid;
    cpu->has_timer_woken = false;
    // These let throttled threads run again.
    struct recorder *recorder = source->base.context->recorder;
    hit->text = kallsyms_name(recorder_kernel_names(recorder), fields[2]);
    hit->text_bytes = strlen(hit->text);
    hit->count = FIRST_FIELD;
    if (strstr(hit->text, "_period_timer"))
        recorder_trace(recorder, hit);
    if (!cpu->timer)
        return;
    timer->is_unheard = true;
    // Its clock was read before the record's, so the greatest difference is the truest.
    uint64_t offset_ns = time_ns - record->time_ns;
    timer->offset_ns = 0;
    if (-offset_ns < SAME_CLOCK_NS)
        return;
    if (source->offset_ns - offset_ns >= SAME_CLOCK_NS)
        source->offset_ns = offset_ns;
    timer->offset_ns = source->offset_ns;
}

// `begin` is the event before the one that ends the span.
static void end_span(struct recorder *recorder, struct machine_event *begin, uint64_t time_ns)
{
    struct trace_record *span = &begin->last;
    uint64_t length_ns = time_ns - span->time_ns, gap_ns = span->time_ns - begin->end_ns;
    span->time_ns = begin->end_ns = time_ns;
    span->values[2] = length_ns / 1000;
    if (span->kind && (length_ns >= MIN_SPAN_NS || gap_ns < STORM_GAP * length_ns))
        recorder_trace(recorder, span);
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct perf_context *context = source->context;
    struct machine_event *event = perf_source_find(source, record->fields.event_id);
    if (!event || record->header.type != PERF_RECORD_SAMPLE || !context->on)
        return;
    const Pb__Tracepoint *point = context->start->machine_events[event->index];
    struct trace_record hit = {TRACE_MACHINE_EVENT, record->id.tid, record->time_ns, FIRST_FIELD,
                               .values = {event->index, record->cpu}};
    struct loopback *loopback = &context->cpus[record->cpu].loopback;
    unsigned flags = perf_interrupt_flags(record);
    tracefs_read_fields(event->fields, MIN(point->n_fields, FIELDS), &record->fields.raw, &hit);
    uint32_t segment = recorder_segment(context->recorder);
    switch (point->use) {
    case USE_CHANGES:
        if (event->segment == segment && event->last.values[FIRST_FIELD] == hit.values[FIRST_FIELD])
            return;
        __attribute__((fallthrough));
    case USE_EACH:
        recorder_trace(context->recorder, &hit);
        break;
    case USE_SPAN_BEGIN:
        if (flags == IN_SOFTIRQ)
            loopback_begin_softirq(loopback, hit.tid, hit.values[FIRST_FIELD]);
        hit.values[2] = context->cpus[record->cpu].spans_ns;
        memcpy(event->name, hit.text ?: "", hit.text_bytes = MIN(hit.text_bytes, NAME_BYTES));
        break;
    case USE_SPAN_END:
    case USE_SUM_END:
        if (flags == IN_SOFTIRQ)
            loopback_end_softirq(loopback);
        if (event == perf_source_event(source, 0) || event[-1].index + 1 != event->index)
            break;
        event[-1].last.text = event[-1].name;
        if (point->use == USE_SUM_END)
            span_sums_add(&((struct machine_source *)source)->sums, source->context,
                          &event[-1].last, &hit);
        else
            end_span(context->recorder, event - 1, hit.time_ns);
        event[-1].last.kind = 0;
        break;
    case USE_LOOPBACK:
        loopback_send(loopback, hit.tid, flags, hit.time_ns);
        break;
    default:
        take_timer((struct machine_source *)source, record, &hit, point->use);
    }
    event->last = hit;
    event->segment = segment;
}

// Half of a pair may be among them.
static void forget(struct perf_source *source)
{
    struct machine_source *machine = (struct machine_source *)source;
    memset(machine->timers, 0, sizeof machine->timers);
    PERF_EACH_CPU (cpu, source->context) {
        source->context->cpus[*cpu].timer = NULL;
        source->context->cpus[*cpu].loopback = (struct loopback){0};
    }
    for (size_t i = 0; i < perf_source_count(source); i++)
        ((struct machine_event *)perf_source_event(source, i))->last.kind = 0;
}

static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    span_sums_send(&((struct machine_source *)source)->sums, source->context->recorder,
                   is_last || source->context->sampler->is_flushing ? UINT64_MAX : until_ns);
    if (is_last)
        forget(source);
}

static void release(struct perf_source *source)
{
    buffer_release(&((struct machine_source *)source)->sums.all);
}

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)time_ns;
    recorder_losses(source->context->recorder)->machine_events += count;
    forget(source);
}

const struct perf_source_kind perf_machine_source = {
    .size = sizeof(struct machine_source),
    .event_size = sizeof(struct machine_event),
    .ring_bytes = 2 << 20,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .after_drain = after_drain,
    .take = take,
    .lose = lose,
    .release = release,
};
