// Who wakes a thread. That happens in the waker, which may be another process or an interrupt on
// an idle CPU, so the tracepoint is opened on whole CPUs.
#include <errno.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/sources/perf/source.h"
#include "agent/sources/perf/tracefs.h"

#define WAKING "sched/sched_waking"
#define ISOLATED_CPUS "/sys/devices/system/cpu/isolated"
#define FIRST_PID_NAMESPACE 0xeffffffc // its inode

enum {
    IN_INTERRUPT = 0x58, // in a tracepoint's common_flags: hard, soft, or non-maskable
    ALIAS_SLOTS = 4096,
    STRANGER_TID = INT32_MAX,
};

// Tracepoints number threads as the first PID namespace does, and perf as the agent's does.
struct alias {
    uint32_t kernel_tid, tid;
};

struct wakeup_source {
    struct perf_source base;
    struct tracefs_field wakee;
    unsigned switch_id; // of the tracepoint from which aliases are learnt; 0 if there are none
    cpu_set_t tried, spared;
    struct alias aliases[ALIAS_SLOTS];
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_WAITS && context->sees_kernel;
}

static void prepare(struct perf_source *base)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    struct perf_event_attr *attr = &base->attr;
    int fd = tracefs_open();
    *attr = perf_software_attr(
        tracefs_find_field(fd, WAKING, "pid", &source->wakee) ? tracefs_id(fd, WAKING) : 0);
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->sample_period = 1;
    attr->sample_type |= PERF_SAMPLE_RAW;
    attr->read_format = PERF_FORMAT_LOST;
    attr->exclude_kernel = 0;
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE)
        source->switch_id = tracefs_id(fd, "sched/sched_switch");
    fd_close(&fd);
    if (base->context->subject == PERF_ALL_TASKS || access(ISOLATED_CPUS, R_OK) != 0)
        return;
    struct buffer isolated = system_list_cpus(ISOLATED_CPUS);
    for (size_t i = 0; i < BUFFER_COUNT(&isolated, int); i++)
        CPU_SET(BUFFER_ITEMS(&isolated, int)[i], &source->spared);
    buffer_release(&isolated);
}

// A CPU that is offline is tried again later.
static void open_missing(struct wakeup_source *source, bool on)
{
    struct perf_source *base = &source->base;
    base->attr.disabled = !on;
    PERF_EACH_CPU (cpu, base->context) {
        if (!base->attr.config || CPU_ISSET(*cpu, &source->tried) ||
            CPU_ISSET(*cpu, &source->spared))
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

// An isolated CPU is left alone until something profiled may run there.
static bool open_for(struct perf_source *base, int tid)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    const struct perf_context *context = base->context;
    cpu_set_t allowed;
    if (CPU_COUNT(&source->spared) && sched_getaffinity(tid, sizeof allowed, &allowed) == 0)
        PERF_EACH_CPU (cpu, context)
            if (CPU_ISSET(*cpu, &allowed))
                CPU_CLR(*cpu, &source->spared);
    open_missing(source,
                 context->on || (context->subject == PERF_FROM_EXEC && !context->start->paused));
    return true;
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    (void)until_ns;
    struct wakeup_source *source = (struct wakeup_source *)base;
    PERF_EACH_CPU (cpu, base->context)
        if (base->context->cpus[*cpu].occupancy.busy_ns)
            CPU_CLR(*cpu, &source->spared);
    if (base->context->on && !is_last)
        open_missing(source, true);
}

static void take(struct perf_source *base, struct ring_record *record)
{
    struct wakeup_source *source = (struct wakeup_source *)base;
    const struct perf_context *context = base->context;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;
    struct cursor common = record->fields.raw, *in = &record->fields.raw;
    unsigned id = cursor_uint(&common, 2), flags = cursor_uint(&common, 1);
    cursor_take(&common, 1);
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
    if (thread && thread->notes.last_change == TRACE_BLOCK)
        thread->notes.last_change = TRACE_PREEMPT;
    if (thread && !thread->ended)
        recorder_event(context->recorder, TRACE_WAKE, wakee, record->time_ns,
                       flags & IN_INTERRUPT || !kernel_tid ? 0
                       : (int32_t)tid > 0                  ? tid
                                                           : STRANGER_TID);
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
