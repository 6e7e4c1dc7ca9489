// Page faults, which show who touches memory.
#include <unistd.h>

#include "agent/sources/perf/source.h"

enum {
    FAULT_PERIOD = 31 // a prime, so that it keeps step with no loop
};

struct fault_event {
    struct perf_event base;
    uint64_t told; // of its count, which includes the threads that have inherited it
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

// An ending thread's count, which tells of the faults since its last sample.
static void take_rest(struct perf_source *source, struct fault_event *event,
                      const struct ring_record *record)
{
    struct cursor in = record->header.body;
    uint32_t pid = cursor_uint(&in, 4), tid = cursor_uint(&in, 4);
    uint64_t rest = perf_take_u64(&in) % FAULT_PERIOD;
    event->told += rest;
    if (rest && scope_has(source->context->scope, pid))
        recorder_event(source->context->recorder, TRACE_FAULTS, tid, record->time_ns, rest);
}

// The same for the threads that still run, and for those with events of their own.
static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    for (size_t i = 0; is_last && i < perf_source_count(source); i++) {
        struct fault_event *event = perf_source_event(source, i);
        uint64_t values[2];
        if (event->base.tid <= 0 || read(event->base.fd, values, sizeof values) <= 0 ||
            values[0] <= event->told)
            continue;
        recorder_event(source->context->recorder, TRACE_FAULTS, event->base.tid, until_ns,
                       values[0] - event->told);
        event->told = values[0];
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
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct fault_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .after_drain = after_drain,
    .take = take,
};
