// The stack of a thread as a fatal signal reaches it. The application is neither stopped nor
// traced, and one that handles the signal is left out.
#include "agent/sources/perf/crashes.h"

#include <signal.h>
#include <sys/param.h>

#include "agent/sources/perf/source.h"
#include "agent/sources/perf/tracefs.h"

#define DELIVERY "signal/signal_deliver"

enum {
    STACK_BYTES = 65528
};

static const struct {
    int number;
    char name[8];
} signals[] = {{SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGILL, "SIGILL"}, {SIGFPE, "SIGFPE"},
               {SIGABRT, "SIGABRT"}, {SIGTRAP, "SIGTRAP"}, {SIGSYS, "SIGSYS"}};

struct crash_source {
    struct perf_source base;
    struct tracefs_field signal;
};

const char *crash_signal_name(int number)
{
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (signals[i].number == number)
            return signals[i].name;
    return NULL;
}

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_CRASHES && context->sees_kernel;
}

static void prepare(struct perf_source *source)
{
    const struct perf_context *context = source->context;
    size_t room_bytes = perf_rings_bytes(context->rings, source->index) / 4;
    struct perf_event_attr *attr = &source->attr;
    *attr = perf_source_stack_attr(context, 0,
                                   context->start->stacks ? MIN(room_bytes, STACK_BYTES) : 0);
    attr->inherit = attr->inherit_thread = attr->enable_on_exec = 0;
    attr->disabled = 0;
    attr->sample_type |= PERF_SAMPLE_RAW;
    attr->sample_period = 1;
}

// On whole CPUs, and only once.
static bool open_for(struct perf_source *base, int tid)
{
    struct crash_source *source = (struct crash_source *)base;
    int fd = tid && !perf_source_count(base) ? tracefs_open() : -1;
    if (fd < 0)
        return true;
    char filter[160];
    int length = snprintf(filter, sizeof filter, "sa_handler == 0 && (");
    for (size_t i = 0, count = sizeof signals / sizeof *signals; i < count; i++)
        length += snprintf(filter + length, sizeof filter - length, "sig == %d%s",
                           signals[i].number, i + 1 < count ? " || " : ")");
    if (tracefs_find_field(fd, DELIVERY, "sig", &source->signal))
        PERF_EACH_CPU (cpu, base->context)
            base->context->sampler->sees_crashes |=
                perf_source_add_tracepoint(base, &base->attr, tracefs_id(fd, DELIVERY), filter, -1,
                                           *cpu) != NULL;
    fd_close(&fd);
    return true;
}

static void take(struct perf_source *base, struct ring_record *record)
{
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(base, record, CLAIM_NONE)
                                : NULL;
    if (!thread || thread->role > ROLE_CHOSEN)
        return;
    struct trace_record role = {TRACE_STACK, thread->id.tid, record->time_ns, 2,
                                .values = {STACK_OF_CRASH}};
    tracefs_read_fields(&((struct crash_source *)base)->signal, 1, &record->fields.raw, &role);
    role.values[2] = unzigzag(role.values[2]);
    perf_source_record(base, thread, record, &role);
}

const struct perf_source_kind perf_crash_source = {
    .size = sizeof(struct crash_source),
    .event_size = sizeof(struct perf_event),
    .ring_bytes = 256 << 10,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .is_of_cpus = true,
    .ignores_pauses = true,
    .take = take,
};
