// The stack with which a thread loses its CPU.
#include <string.h>
#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/sources/perf/source.h"

enum {
    MAX_STACK_BYTES = 32 << 10
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_WAITS && context->sees_kernel;
}

static void prepare(struct perf_source *source)
{
    source->attr =
        perf_source_stack_attr(source->context, PERF_COUNT_SW_CONTEXT_SWITCHES,
                               MIN(source->context->sampler->started.stack_bytes, MAX_STACK_BYTES));
    source->attr.sample_period = 1;
    source->attr.exclude_idle = 1;
}

// The argument's register is believed only inside the futex call. Anywhere else, as at a page
// fault, it may hold the application's data. Without the kernel's names, /proc must tell.
static void find_futex(struct kallsyms *names, const struct sample *sample,
                       struct thread_notes *notes)
{
    const struct snapshot *user = &sample->user;
    bool is_named = false;
    notes->futex_addr = 0;
    for (uint32_t i = 0; i < sample->kernel_count && user->word_size; i++) {
        const char *name = kallsyms_name(names, sample->kernel_addrs[i] - (i > 0));
        is_named |= *name;
        if (strstr(name, "futex_wait") || strstr(name, "do_futex") || strstr(name, "sys_futex"))
            notes->futex_addr = user->word_size == 8
                                    ? user->registers[arch.registers.argument]
                                    : (uint32_t)user->registers[arch.registers.argument_32];
    }
    notes->knows_call = is_named && !arch.registers.loses_argument;
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(source, record, CLAIM_NONE)
                                : NULL;
    if (!thread || thread->ended)
        return;
    thread->notes.state = THREAD_LOCATED;
    find_futex(recorder_kernel_names(source->context->recorder), &record->sample, &thread->notes);
    perf_source_record(
        source, thread, record,
        &(struct trace_record){TRACE_STACK, thread->id.tid, .time_ns = record->time_ns});
}

const struct perf_source_kind perf_switch_stack_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct perf_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .take = take,
};
