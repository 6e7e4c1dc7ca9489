// Who wakes a thread. That happens in the waker, which may be another process or an interrupt on
// an idle CPU, so the tracepoint is opened on whole CPUs.
#include <errno.h>
#include <sched.h>

#include "agent/sources/perf/source.h"
#include "agent/sources/perf/tracefs.h"

#define WAKING "sched/sched_waking"

enum {
    ALIAS_SLOTS = 4096
};

// Tracepoints number threads as the first PID namespace does, and perf as the agent's does.
struct alias {
    uint32_t kernel_tid, tid;
};

struct wakeup_source {
    struct perf_source base;
    struct tracefs_field wakee;
    unsigned switch_id; // of the tracepoint from which aliases are learnt; 0 if there are none
    cpu_set_t tried;
    struct alias aliases[ALIAS_SLOTS];
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_WAITS && context->sees_kernel;
}

static void prepare(struct perf_source *base)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    int fd = tracefs_open();
    base->attr = perf_source_tracepoint_attr();
    if (tracefs_find_field(fd, WAKING, "pid", &source->wakee))
        base->attr.config = tracefs_id(fd, WAKING);
    if ((base->context->sampler->started.is_contained = perf_is_contained()))
        source->switch_id = tracefs_id(fd, "sched/sched_switch");
    fd_close(&fd);
}

// A CPU that is offline is tried again later.
static void open_missing(struct wakeup_source *source, bool on)
{
    struct perf_source *base = &source->base;
    base->attr.disabled = !on;
    PERF_EACH_CPU (cpu, base->context) {
        if (!base->attr.config || CPU_ISSET(*cpu, &source->tried) ||
            (base->context->cpus[*cpu].is_spared && base->context->subject != PERF_ALL_TASKS))
            continue;
        struct perf_event_attr attr = base->attr;
        bool opened = perf_source_add(base, &attr, -1, *cpu);
        if (opened || errno != ENODEV)
            CPU_SET(*cpu, &source->tried);
        base->context->sampler->started.sees_wakers |= opened && !attr.exclude_kernel;
        if ((attr.config = source->switch_id) && opened)
            perf_source_add(base, &attr, -1, *cpu);
    }
}

static bool open_for(struct perf_source *base, int tid)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    const struct perf_context *context = base->context;
    (void)tid;
    open_missing(source,
                 context->on || (context->subject == PERF_FROM_EXEC && !context->start->paused));
    return true;
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    (void)until_ns;
    struct wakeup_source *source = (struct wakeup_source *)base;
    if (base->context->on && !is_last)
        open_missing(source, true);
}

// `waker_tid` is 0 for an interrupt.
static void wake(const struct perf_context *context, const struct ring_record *record,
                 struct thread *thread, uint32_t waker_tid)
{
    struct perf_cpu *cpu = &context->cpus[record->cpu];
    struct trace_record wake_up = {TRACE_WAKE, thread->id.tid, record->time_ns, waker_tid != 0,
                                   .values = {waker_tid, record->cpu + 1}};
    struct perf_timer *timer = cpu->timer;
    if (timer && !cpu->has_timer_woken && !waker_tid && cpu->timer_tid == record->id.tid) {
        uint64_t late_ns = record->time_ns - timer->due_ns + timer->offset_ns;
        timer->is_unheard = false;
        // Under PREEMPT_RT, its function may first wake a kernel thread that waits for a lock.
        cpu->has_timer_woken =
            thread->role == ROLE_CHOSEN || address_space_count(tasks_code(thread));
        thread->timer_offset_ns = timer->offset_ns;
        wake_up.values[2] = (int64_t)late_ns > 0 ? late_ns / 1000 : 0;
        wake_up.count = 3;
        // It has expired before its thread could block.
        if (record->id.tid == thread->id.tid && thread->role == ROLE_CHOSEN)
            recorder_event(context->recorder, TRACE_TIMER_PASSED, thread->id.tid, record->time_ns,
                           (int64_t)late_ns > 0 ? late_ns : 0);
    }
    recorder_trace(context->recorder, &wake_up);
    if (thread->notes.last_change == TRACE_BLOCK)
        thread->notes.last_change = TRACE_PREEMPT;
    // Nearly every thread has to do with those of the kernel.
    struct thread *waker = tasks_find(context->tasks, waker_tid);
    if (waker && waker->role <= ROLE_BYSTANDER && thread->role && waker->role > thread->role &&
        address_space_count(tasks_code(waker)))
        waker->role = thread->role + 1;
}

static void take(struct perf_source *base, struct ring_record *record)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    const struct perf_context *context = base->context;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;
    struct cursor common = record->fields.raw, *in = &record->fields.raw;
    unsigned id = cursor_uint(&common, 2), flags = perf_interrupt_flags(record);
    cursor_take(&common, 2);
    uint32_t kernel_tid = cursor_uint(&common, 4), tid = record->id.tid;
    cursor_take(in, source->wakee.offset);
    uint32_t wakee = cursor_uint(in, 4);
    if (in->failed || !context->on)
        return;
    if (source->switch_id) {
        if (tasks_find(context->tasks, tid))
            source->aliases[kernel_tid % ALIAS_SLOTS] = (struct alias){kernel_tid, tid};
        const struct alias *alias = &source->aliases[wakee % ALIAS_SLOTS];
        wakee = id != source->switch_id && alias->kernel_tid == wakee ? alias->tid : 0;
    }
    struct thread *thread = tasks_find(context->tasks, wakee);
    const struct perf_cpu *cpu = &context->cpus[record->cpu];
    uint32_t waker_tid = flags || !kernel_tid ? 0 : (int32_t)tid > 0 ? tid : STRANGER_TID;
    if (flags == IN_SOFTIRQ && !cpu->timer)
        waker_tid = loopback_sender(&cpu->loopback, tid, record->time_ns);
    if (thread && !thread->ended)
        wake(context, record, thread, flags && waker_tid == wakee ? 0 : waker_tid);
}

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)time_ns;
    recorder_losses(source->context->recorder)->switches += count;
}

const struct perf_source_kind perf_wakeup_source = {
    .size = sizeof(struct wakeup_source),
    .event_size = sizeof(struct perf_event),
    .ring_bytes = 2 << 20,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .after_drain = after_drain,
    .take = take,
    .lose = lose,
};
