// The stack with which a thread loses its CPU. In a flood of switches only some have one, and the
// threads that stay blocked are looked at through /proc.
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/os/random.h"
#include "agent/sources/blocked_poll.h"
#include "agent/sources/perf/source.h"
#include "proto/clock.h"

#define SWITCH_COST_NS UINT64_C(50000) // so 20,000 a second are a flood,
#define BURST_NS (200 * NS_PER_MS)     // once they are 4,000 ahead of that

enum {
    MAX_STACK_BYTES = 32 << 10,
    MAX_WAKERS = 32,
    PATH_BITS = 6,
    SPARSE_PERIOD = 31, // a prime, so that it keeps step with few loops
    SKIP_ODDS = 32,     // of drains after which none is sampled, for the loops with which it does
    // A thread's first sample comes only after a whole period, so brief threads make no flood.
    MIN_SWITCHES = 8 * SPARSE_PERIOD,
    LOSS_COST = 16,       // in switches, so that on a slow CPU fewer are a flood
    MIN_LOOK_NS = 500000, // that a wait has lasted before it is looked at
    MAX_LOOKS = 8,        // in a drain, beyond which only longer waits are
};

// The period of an event that threads have inherited cannot be changed, so there are two events.
enum density {
    DENSE,
    SPARSE,
    SKIPPING, // neither is on
};

struct stack_event {
    struct perf_event base;
    enum density density;
};

// What a kernel stack shows.
struct wait_path {
    uint64_t hash;
    bool is_named, is_futex;
};

struct stack_source {
    struct perf_source base;
    int waker_count;
    enum density density;
    bool may_sample;
    bool is_busy_thread; // that of the last stack has switched often
    uint64_t debt_ns;    // when the switches so far will have been paid for
    uint64_t look_ns;    // what is now added to MIN_LOOK_NS
    uint64_t drained_ns;
    uint32_t look_count, seed;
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
    // Cycles and their paths need each wait's own stack.
    ((struct stack_source *)source)->may_sample =
        !(source->context->start->sources & AGENT_BYSTANDERS);
    source->context->sampler->looks_often = false;
}

static bool open_for(struct perf_source *base, int tid)
{
    struct stack_source *source = (struct stack_source *)base;
    if (!perf_source_add_each(base, tid, false))
        return false;
    source->may_sample &= tid < 0 || !base->context->is_frugal;
    struct perf_event_attr attr = base->attr;
    attr.sample_period = SPARSE_PERIOD;
    attr.enable_on_exec = 0;
    PERF_EACH_CPU (cpu, base->context) {
        if (!base->context->cpus[*cpu].is_sampled)
            continue;
        struct stack_event *event =
            source->may_sample ? perf_source_add(base, &attr, tid, *cpu) : NULL;
        if (event)
            event->density = SPARSE;
        else
            source->may_sample &= errno == ENODEV || errno == ESRCH;
    }
    return true;
}

static void switch_events(struct perf_source *source, enum density density, bool on)
{
    for (size_t i = 0; i < perf_source_count(source); i++) {
        const struct stack_event *event = perf_source_event(source, i);
        if (event->density == density)
            perf_event_switch(&event->base, on);
    }
}

static void set_on(struct perf_source *source, bool on)
{
    switch_events(source, ((struct stack_source *)source)->density, on);
}

static void charge(struct stack_source *source, uint64_t time_ns, uint64_t switches)
{
    if (source->is_busy_thread)
        source->debt_ns =
            MIN(MAX(source->debt_ns, time_ns) + switches * SWITCH_COST_NS, time_ns + 2 * BURST_NS);
}

// Skipping some switches moves the period to another place in the program's loop.
static void choose_density(struct stack_source *source, uint64_t until_ns)
{
    bool is_flood = source->may_sample &&
                    source->debt_ns > until_ns + (source->density == DENSE ? BURST_NS : 0);
    enum density density = !is_flood                                ? DENSE
                           : random_below(&source->seed, SKIP_ODDS) ? SPARSE
                                                                    : SKIPPING;
    if (density == source->density)
        return;
    switch_events(&source->base, density, true);
    switch_events(&source->base, source->density, false);
    source->density = density;
}

// Of the waits without a stack, leaves only those that have lasted to blocked_poll_sweep.
static void choose_to_look(void *context, struct thread *thread)
{
    struct stack_source *source = context;
    struct thread_notes *notes = &thread->notes;
    if (!notes->last_change || notes->state == THREAD_LOCATED)
        return;
    bool looks = notes->last_change == TRACE_BLOCK &&
                 thread->clock.left_ns + MIN_LOOK_NS + source->look_ns < source->drained_ns;
    notes->state = looks ? THREAD_UNTOLD : THREAD_RUNNING;
    source->look_count += looks;
}

static void plan_looks(struct stack_source *source, uint64_t until_ns)
{
    source->drained_ns = until_ns;
    source->look_count = 0;
    tasks_each(source->base.context->tasks, choose_to_look, source);
    source->look_ns = source->look_count > MAX_LOOKS ? source->look_ns + MIN_LOOK_NS
                                                     : source->look_ns - source->look_ns / 16;
}

static void resume_looking(void *context, struct thread *thread)
{
    (void)context;
    if (thread->notes.last_change == TRACE_BLOCK && thread->notes.state != THREAD_LOCATED)
        thread->notes.state = THREAD_UNTOLD;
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
    struct perf_event_attr usual = source->base.attr;
    perf_source_inherit(source->base.context, &source->base.attr, false);
    source->base.attr.disabled = 0;
    if (source->base.context->spares_strangers &&
        device_memory_use(thread->id.pid, false) == DEVICES_ABOVE_STACK)
        source->base.attr.sample_stack_user = 0;
    perf_source_add_each(&source->base, thread->id.tid, false);
    source->base.attr = usual;
}

static void forget_wakers(struct perf_source *source)
{
    ((struct stack_source *)source)->waker_count = 0;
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
            buffer_splice(&source->events, i * sizeof(struct stack_event),
                          sizeof(struct stack_event), 0);
        }
    }
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    struct stack_source *source = (struct stack_source *)base;
    const struct perf_context *context = base->context;
    context->sampler->looks_often = false;
    if (!context->on || is_last)
        return;
    if (context->spares_bystanders)
        tasks_each(context->tasks, follow_waker, source);
    bool was_dense = source->density == DENSE;
    choose_density(source, until_ns);
    context->sampler->looks_often = source->density != DENSE;
    if (source->density != DENSE)
        plan_looks(source, until_ns);
    else if (!was_dense)
        tasks_each(context->tasks, resume_looking, NULL);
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

static void take(struct perf_source *base, struct ring_record *record)
{
    struct stack_source *source = (struct stack_source *)base;
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(base, record, CLAIM_NONE)
                                : NULL;
    if (!thread || thread->ended)
        return;
    const struct stack_event *event = perf_source_find(base, record->fields.event_id);
    uint32_t period = event && event->density == SPARSE ? SPARSE_PERIOD : 1;
    thread->switch_count = MIN(thread->switch_count + period, MIN_SWITCHES);
    source->is_busy_thread = thread->switch_count == MIN_SWITCHES;
    charge(source, record->time_ns, period);
    thread->notes.state = THREAD_LOCATED;
    const struct sample *sample = &record->sample;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + sample->kernel_addrs[i];
    thread->switch_place = hash + sample->user.sp;
    find_futex(identify_path(source, sample, hash), &sample->user, &thread->notes);
    perf_source_record(base, thread, record,
                       &(struct trace_record){TRACE_STACK, thread->id.tid, record->time_ns,
                                              period > 1 ? 5 : 0,
                                              .values = {STACK_OF_SWITCH, [4] = period}});
}

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu;
    recorder_losses(source->context->recorder)->ring += count;
    charge((struct stack_source *)source, time_ns, count * LOSS_COST);
}

const struct perf_source_kind perf_switch_stack_source = {
    .size = sizeof(struct stack_source),
    .spares_bystanders = true,
    .event_size = sizeof(struct stack_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .before_reopening = forget_wakers,
    .set_on = set_on,
    .after_drain = after_drain,
    .take = take,
    .take_exit = take_exit,
    .lose = lose,
};
