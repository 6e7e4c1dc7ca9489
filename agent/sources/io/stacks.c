// The stacks of operations. Each has its own while they are few. Otherwise only some have, and each
// of those stands for the like ones before it.
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/sources/io/events.h"
#include "proto/clock.h"

#define STACK_NS NS_PER_MS      // so 1,000 a second,
#define BURST_NS (2 * NS_PER_S) // and 2,000 at once

enum {
    MAX_STACK_BYTES = 32 << 10,
    SPARSE_PERIOD = 61, // a prime, so that it keeps step with few loops
};

enum role {
    OF_CALL,
    OF_FAULT,
};

struct stack_source {
    struct perf_source base;
    unsigned id;
    struct tracefs_field id_field;
    bool is_resting;
};

extern const struct perf_source_kind perf_io_stack_source;

static bool is_wanted(const struct perf_context *context)
{
    return io_is_wanted(context) && context->start->stacks;
}

static void prepare(struct perf_source *base)
{
    struct stack_source *source = (struct stack_source *)base;
    const struct perf_context *context = base->context;
    base->attr =
        perf_source_stack_attr(context, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
                               MIN(context->sampler->started.stack_bytes, MAX_STACK_BYTES));
    base->attr.sample_type |= PERF_SAMPLE_RAW;
    base->attr.exclude_callchain_kernel = 1;
    base->attr.sample_period = 1;
    int fd = tracefs_open();
    source->id = tracefs_id(fd, IO_ENTER);
    tracefs_find_field(fd, IO_ENTER, "id", &source->id_field);
    fd_close(&fd);
}

static bool open_calls(struct stack_source *source, int tid, enum io_call first, enum io_call last,
                       uint64_t period)
{
    struct perf_event_attr attr = source->base.attr;
    attr.sample_period = period;
    char *filter = io_calls_filter(first, last);
    bool is_open = !tid || io_events_open(&source->base, attr, source->id, filter, tid, OF_CALL);
    int cause = errno;
    free(filter);
    errno = cause;
    return is_open;
}

static bool open_dense(struct perf_source *base, int tid)
{
    return open_calls((struct stack_source *)base, tid, IO_CALL_READ, IO_CALL_ASYNC, 1);
}

// Syncs and major faults are rare and slow, and must not drown in a flood of reads.
static bool open_sparse(struct perf_source *base, int tid)
{
    struct stack_source *source = (struct stack_source *)base;
    return open_calls(source, tid, IO_CALL_READ, IO_CALL_ASYNC, SPARSE_PERIOD) &&
           open_calls(source, tid, IO_CALL_SYNC, IO_CALL_MSYNC, 1) &&
           (!tid || io_events_open(base, base->attr, 0, "", tid, OF_FAULT));
}

// The denser ones leave half of the burst to the others, and those a quarter to the rare ones.
static bool may_afford(const struct io *io, uint64_t time_ns, unsigned quarters)
{
    return io->stack_debt_ns < time_ns + BURST_NS / 4 * quarters;
}

static void take(struct perf_source *base, struct ring_record *record)
{
    const struct stack_source *source = (struct stack_source *)base;
    struct io *io = base->context->io;
    const struct io_event *event = perf_source_find(base, record->fields.event_id);
    if (!event || record->header.type != PERF_RECORD_SAMPLE || !base->context->on ||
        io->launched_pid)
        return;
    struct cursor in = record->fields.raw;
    cursor_take(&in, source->id_field.offset);
    enum io_call call =
        io_call_of(io_events_take_long(&in, &source->id_field), record->sample.user.word_size);
    bool is_fault = event->role == OF_FAULT, is_rare = is_fault || call >= IO_CALL_SYNC;
    unsigned quarters = is_rare ? 4 : base->kind == &perf_io_stack_source ? 2 : 3;
    if ((!is_fault && (!call || call > IO_CALL_MSYNC)) ||
        !may_afford(io, record->time_ns, quarters))
        return;
    struct thread *thread = perf_source_thread(base, record, CLAIM_NONE);
    if (!thread || thread->ended || thread->role > ROLE_CHOSEN)
        return;
    struct io_thread *own = io_thread_of(io_process_of(io, thread->id.pid), thread->id.tid);
    struct io_attempt *attempt = is_fault ? &own->of_fault : &own->of_call;
    if (attempt->stack)
        return;
    attempt->stack = ++io->last_stack;
    io->stack_debt_ns = MAX(io->stack_debt_ns, record->time_ns) + STACK_NS;
    perf_source_record(base, thread, record,
                       &(struct trace_record){TRACE_STACK, thread->id.tid, record->time_ns, 3,
                                              .values = {STACK_OF_IO, 0, attempt->stack}});
}

static void switch_all(struct perf_source *base, bool on)
{
    for (size_t i = 0; i < perf_source_count(base); i++)
        perf_event_switch(perf_source_event(base, i), on);
    ((struct stack_source *)base)->is_resting = !on;
}

// The kernel's copying is the application's time, so it stops while nothing would come of it.
static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    bool is_resting = ((struct stack_source *)base)->is_resting;
    // It stops a little short of its limit, which a flood never quite reaches.
    bool wants = is_resting ? may_afford(base->context->io, until_ns, 1)
                            : may_afford(base->context->io, until_ns - BURST_NS / 16, 2);
    if (base->context->on && !is_last && wants == is_resting)
        switch_all(base, wants);
}

// Those operations are still counted.
static void lose(struct perf_source *base, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)base, (void)cpu, (void)time_ns, (void)count;
}

const struct perf_source_kind perf_io_stack_source = {
    .size = sizeof(struct stack_source),
    .event_size = sizeof(struct io_event),
    .spares_bystanders = true,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_dense,
    .set_on = switch_all,
    .after_drain = after_drain,
    .take = take,
    .lose = lose,
};

const struct perf_source_kind perf_sparse_io_stack_source = {
    .size = sizeof(struct stack_source),
    .event_size = sizeof(struct io_event),
    .ring_bytes = 2 << 20,
    .spares_bystanders = true,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_sparse,
    .take = take,
    .lose = lose,
};
