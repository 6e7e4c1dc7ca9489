// Page faults, which show who touches memory.
#include "agent/sources/perf/source.h"

enum {
    FAULT_PERIOD = 31 // a prime, so that it keeps step with no loop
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

static void take(struct perf_source *source, struct ring_record *record)
{
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(source, record, CLAIM_FAULTS)
                                : NULL;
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
    .event_size = sizeof(struct perf_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .take = take,
};
