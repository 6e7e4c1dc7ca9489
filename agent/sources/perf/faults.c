// Page faults, which show who touches memory.
#include <sys/param.h>
#include <unistd.h>

#include "agent/sources/perf/source.h"

enum {
    FAULT_PERIOD = 31 // a prime, so that it keeps step with no loop
};

struct fault_event {
    struct perf_event base;
    uint64_t told; // of its count, which includes the threads that have inherited it
};

struct fault_source {
    struct perf_source base;
    uint64_t sampled; // faults that ended threads' samples stood for, beyond their counts so far
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_HEAP;
}

static void prepare(struct perf_source *source)
{
    source->attr = perf_source_stack_attr(source->context, PERF_COUNT_SW_PAGE_FAULTS,
                                          source->context->sampler->started.stack_bytes);
    source->attr.sample_period = FAULT_PERIOD;
    source->attr.inherit_stat = 1;
}

// An event that is not inherited keeps a child from taking its parent's unfinished period.
static bool open_for(struct perf_source *source, int tid)
{
    struct perf_event_attr anchor = perf_software_attr(PERF_COUNT_SW_DUMMY);
    if (tid > 0)
        perf_source_add(source, &anchor, tid,
                        BUFFER_ITEMS(perf_rings_cpus(source->context->rings), int)[0]);
    return perf_source_add_each(source, tid, false);
}

// An ending thread's count on one CPU, which tells of the faults since its last sample. Threads
// that have all inherited the event pass unfinished periods among them, so a count alone does not
// say how many samples there were.
static void take_rest(struct perf_source *source, struct fault_event *event,
                      const struct ring_record *record)
{
    struct cursor in = record->header.body;
    uint32_t pid = cursor_uint(&in, 4), tid = cursor_uint(&in, 4);
    uint64_t count = perf_take_u64(&in), *sampled = &((struct fault_source *)source)->sampled;
    struct thread *thread = tasks_find(source->context->tasks, tid);
    if (thread) {
        *sampled += thread->clock.sampled_faults;
        thread->clock.sampled_faults = 0;
    }
    uint64_t covered = MIN(*sampled, count);
    *sampled -= covered;
    // More than this are samples that were lost, or taken under another thread ID.
    uint64_t rest = MIN(count - covered, FAULT_PERIOD * perf_source_count(source));
    event->told += rest;
    if (rest && scope_has(source->context->scope, pid))
        recorder_event(source->context->recorder, TRACE_FAULTS, tid, record->time_ns, rest);
}

// The same for the threads that still run, and for those with events of their own.
static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    int64_t rest = 0;
    for (size_t i = 0, count = is_last ? perf_source_count(source) : 0; i < count; i++) {
        struct fault_event *event = perf_source_event(source, i);
        uint64_t values[2];
        if (event->base.tid > 0 && read(event->base.fd, values, sizeof values) > 0) {
            rest += (int64_t)(values[0] - event->told);
            event->told = values[0];
        }
        // One thread's events lie together, and only their sum is exact.
        const struct perf_event *next = i + 1 < count ? perf_source_event(source, i + 1) : NULL;
        if (next && next->tid == event->base.tid)
            continue;
        if (rest > 0)
            recorder_event(source->context->recorder, TRACE_FAULTS, event->base.tid, until_ns,
                           rest);
        rest = 0;
    }
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct fault_event *event = perf_source_find(source, record->fields.event_id);
    if (event && record->header.type == PERF_RECORD_READ)
        take_rest(source, event, record);
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;
    if (event)
        event->told += FAULT_PERIOD;
    struct thread *thread = perf_source_thread(source, record, CLAIM_FAULTS);
    struct thread *known = thread ?: tasks_find(source->context->tasks, record->id.tid);
    if (known && event && (uint32_t)event->base.tid != known->id.tid)
        known->clock.sampled_faults += FAULT_PERIOD;
    if (!thread)
        return;
    record->sample.kernel_count = 0;
    perf_source_record(source, thread, record,
                       &(struct trace_record){TRACE_STACK, thread->id.tid, record->time_ns, 1,
                                              .values = {STACK_OF_FAULTS}});
    recorder_event(source->context->recorder, TRACE_FAULTS, thread->id.tid, record->time_ns,
                   FAULT_PERIOD);
}

const struct perf_source_kind perf_fault_source = {
    .size = sizeof(struct fault_source),
    .event_size = sizeof(struct fault_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .after_drain = after_drain,
    .take = take,
};
