// The stack with which a thread loses its CPU.
#include <string.h>
#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/sources/blocked_poll.h"
#include "agent/sources/perf/source.h"

enum {
    MAX_STACK_BYTES = 32 << 10,
    MAX_WAKERS = 32,
    PATH_BITS = 6,
};

// What a kernel stack shows.
struct wait_path {
    uint64_t hash;
    bool is_named, is_futex;
};

struct stack_source {
    struct perf_source base;
    int waker_count;
    struct wait_path paths[1 << PATH_BITS];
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
    source->attr.inherit |= source->context->spares_bystanders;
}

// A thread of another process gets events of its own once it has woken one that matters.
static void follow_waker(void *context, struct thread *thread)
{
    struct stack_source *source = context;
    if (thread->role < ROLE_WAKER || thread->role > ROLE_SECOND_WAKER ||
        thread->has_switch_stacks || source->waker_count >= MAX_WAKERS)
        return;
    source->waker_count++;
    thread->has_switch_stacks = true;
    source->base.attr.inherit = source->base.attr.disabled = 0;
    perf_source_add_each(&source->base, thread->id.tid, false);
}

static void take_exit(struct perf_source *source, const struct thread *thread)
{
    if (!thread->has_switch_stacks)
        return;
    ((struct stack_source *)source)->waker_count--;
    for (size_t i = perf_source_count(source); i-- > 0;) {
        struct perf_event *event = perf_source_event(source, i);
        if ((uint32_t)event->tid == thread->id.tid) {
            fd_close(&event->fd);
            buffer_splice(&source->events, i * sizeof *event, sizeof *event, 0);
        }
    }
}

static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    (void)until_ns;
    if (source->context->spares_bystanders && source->context->on && !is_last)
        tasks_each(source->context->tasks, follow_waker, source);
}

static struct wait_path identify_path(struct stack_source *source, const struct sample *sample,
                                      uint64_t hash)
{
    struct wait_path *path = &source->paths[(uint32_t)hash * 0x9e3779b1 >> (32 - PATH_BITS)];
    if (path->hash == hash)
        return *path;
    *path = (struct wait_path){hash, false, false};
    struct kallsyms *names = recorder_kernel_names(source->base.context->recorder);
    for (uint32_t i = 0; i < sample->kernel_count; i++) {
        const char *name = kallsyms_name(names, sample->kernel_addrs[i] - (i > 0));
        path->is_named |= *name;
        path->is_futex |=
            strstr(name, "futex_wait") || strstr(name, "do_futex") || strstr(name, "sys_futex");
    }
    return *path;
}

// The argument's register is believed only inside the futex call. Anywhere else, as at a page
// fault, it may hold the application's data. Without the kernel's names, /proc must tell.
static void find_futex(struct wait_path path, const struct snapshot *user,
                       struct thread_notes *notes)
{
    notes->futex_addr = !path.is_futex || !user->word_size ? 0
                        : user->word_size == 8
                            ? user->registers[arch.registers.argument]
                            : (uint32_t)user->registers[arch.registers.argument_32];
    if (arch.registers.call_number && user->word_size &&
        blocked_poll_is_futex(user->registers[arch.registers.call_number], user->word_size))
        notes->futex_addr = (uint32_t)user->registers[arch.registers.argument_32];
    notes->knows_call = path.is_named && user->word_size && !arch.registers.loses_argument;
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(source, record, CLAIM_NONE)
                                : NULL;
    if (!thread || thread->ended)
        return;
    thread->notes.state = THREAD_LOCATED;
    const struct sample *sample = &record->sample;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + sample->kernel_addrs[i];
    thread->switch_place = hash + sample->user.sp;
    find_futex(identify_path((struct stack_source *)source, sample, hash), &sample->user,
               &thread->notes);
    perf_source_record(
        source, thread, record,
        &(struct trace_record){TRACE_STACK, thread->id.tid, .time_ns = record->time_ns});
}

const struct perf_source_kind perf_switch_stack_source = {
    .size = sizeof(struct stack_source),
    .spares_bystanders = true,
    .event_size = sizeof(struct perf_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .after_drain = after_drain,
    .take = take,
    .take_exit = take_exit,
};
