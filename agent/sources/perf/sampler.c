// Samples with perf events. It sizes the rings for the run, and hands each source its records.
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/process/own_process.h"
#include "agent/sources/blocked_poll.h"
#include "agent/sources/perf/copy_guard.h"
#include "agent/sources/perf/timer.h"
#include "agent/sources/perf/tracepoints.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

#define ISOLATED_CPUS "/sys/devices/system/cpu/isolated"
#define RESCAN_NS (100 * NS_PER_MS)

enum {
    MAX_STACK_BYTES = 65528,
    RING_BYTES_WITHOUT_STACKS = 512 << 10,
    // Above 1 kHz the usual size is full within a time slice that the agent's CPU may be denied.
    RING_BYTES_AT_HIGH_RATE = 4 * PERF_RING_BYTES,
    SIDE_RING_BYTES = 1 << 20, // the most for small records, unless they are the subject
    RING_NS = 6400000,         // the least that a ring holds: 4 MiB at 10 kHz, with whole stacks
    DRAIN_MS = 50,
    LOOK_MS = 7, // between looks at blocked threads, where switches bring no stacks
    SMALL_RECORD_BYTES = 64,
    USUAL_EVENTS = 7, // for each thread and CPU
    IO_EVENTS = 12,
};

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    source->context->cpus[cpu].lost[source->index] += count;
    if (source->kind->lose)
        source->kind->lose(source, cpu, time_ns, count);
    else
        recorder_losses(source->context->recorder)->ring += count;
}

static void take_damage(void *context, unsigned index, int cpu, size_t size_bytes)
{
    struct perf_sampler *sampler = context;
    struct perf_source *source = sampler->sources[index];
    uint64_t count = size_bytes / (source->attr.sample_stack_user + SMALL_RECORD_BYTES) + 1;
    // No backup stands in for these.
    bool is_clock = source == sampler->context.clock;
    recorder_losses(sampler->context.recorder)->ring += is_clock ? count : 0;
    lose(source, cpu, system_now_ns(), is_clock ? 0 : count);
}

static void take_record(void *context, unsigned index, int cpu, uint64_t time_ns,
                        struct cursor bytes)
{
    struct perf_sampler *sampler = context;
    struct perf_source *source = sampler->sources[index];
    probes_drain(sampler->probes, time_ns);
    recorder_make_room(sampler->context.recorder);
    struct ring_record record;
    if (!ring_record_parse(&record, &source->attr, cpu, bytes)) {
        take_damage(sampler, index, cpu, 0);
        return;
    }
    unsigned type = record.header.type;
    recorder_losses(sampler->context.recorder)->throttled += type == PERF_RECORD_THROTTLE;
    if (type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES) {
        lose(source, cpu, time_ns, perf_record_lost(&record.header));
        return;
    }
    source->kind->take(source, &record);
    EACH_SOURCE (other, sampler)
        if (sampler->context.exited && other->kind->take_exit)
            other->kind->take_exit(other, sampler->context.exited);
    sampler->context.exited = NULL;
}

// A thread can become known in passing, as a parent or by a new name. Without a role it would count
// as the application's.
static void complete_role(void *context, struct thread *thread)
{
    if (!thread->role)
        perf_assign_role(context, thread, system_now_ns());
}

// Returns whether the agent has fallen behind.
static bool drain_rings(struct perf_sampler *sampler, bool is_last)
{
    EACH_SOURCE (source, sampler)
        if (source->kind->before_drain)
            source->kind->before_drain(source, is_last);
    if (is_last)
        perf_switch_sources(sampler, false, false);
    uint64_t until_ns = system_now_ns();
    probes_refresh(sampler->probes);
    bool is_late = perf_rings_drain(sampler->context.rings, until_ns,
                                    &(struct perf_ring_reader){take_record, take_damage, sampler});
    probes_drain(sampler->probes, until_ns);
    if (source_is_on(sampler->context.start, AGENT_BYSTANDERS))
        tasks_each(sampler->context.tasks, complete_role, &sampler->context);
    // The counts of CPU time come first, since the choice of clocks goes by them. A source that the
    // guard has stopped must not start again by itself.
    for (unsigned i = sampler->source_count; i-- > 0;)
        if (sampler->sources[i]->kind->after_drain &&
            !(sampler->is_halted && sampler->sources[i]->stack_bytes))
            sampler->sources[i]->kind->after_drain(sampler->sources[i], until_ns, is_last);
    return is_late;
}

static void set_on(struct sampler *base, bool on)
{
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    if (on) {
        drain_rings(sampler, false);
        perf_switch_sources(sampler, true, false);
    } else if (sampler->context.on) {
        drain_rings(sampler, true);
    }
    sampler->context.on = on;
}

static void attach_to_new_names(struct perf_sampler *sampler)
{
    struct buffer pids = {0};
    struct problem ignored;
    scope_find(sampler->context.scope, &pids, &ignored);
    copy_guard_admit(sampler, &pids);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, uint32_t); i++)
        perf_attach(sampler, BUFFER_ITEMS(&pids, uint32_t)[i], &ignored);
    if (pids.size)
        perf_switch_sources(sampler, true, false);
    buffer_release(&pids);
}

static void reopen_for_chosen(void *context, struct thread *thread)
{
    struct perf_sampler *sampler = context;
    if (perf_spares_bystanders(&sampler->context) && thread->role == ROLE_CHOSEN)
        perf_open_sources(sampler, thread->id.tid, false);
}

// A task's events follow it onto a CPU that comes online. A whole CPU's must be opened again.
static void follow_online_cpus(struct perf_sampler *sampler)
{
    char online[sizeof sampler->online_cpus];
    system_read_field(SYSTEM_ONLINE_CPUS, "", online, sizeof online);
    if (strcmp(online, sampler->online_cpus) == 0)
        return;
    memcpy(sampler->online_cpus, online, sizeof online);
    set_on(&sampler->base, false);
    perf_prepare_sources(sampler, PERF_ALL_TASKS);
    perf_open_sources(sampler, -1, false);
    perf_recall_tasks(sampler);
    tasks_each(sampler->context.tasks, reopen_for_chosen, sampler);
    // What ran on the new CPU until now went unreported.
    tasks_forget_all(sampler->context.tasks);
    sampler->context.has_lost_tasks = true;
    set_on(&sampler->base, true);
}

static int drain(struct sampler *base)
{
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    const struct perf_context *context = &sampler->context;
    bool follows_threads = source_is_on(context->start, AGENT_WAITS);
    sampler->context.has_begun = true;
    copy_guard_listen(sampler);
    // Switches come as fast as the agent lets them, so there it would only take the CPU.
    if (drain_rings(sampler, false) && !follows_threads)
        own_process_hurry(context->start);
    copy_guard_review(sampler);
    bool looks = context->on && follows_threads;
    if (looks)
        blocked_poll_sweep(context->recorder, base->started.stack_bytes);
    if (context->on && system_now_ns() >= sampler->rescan_ns) {
        if (sampler->awaits_names)
            attach_to_new_names(sampler);
        if (context->subject == PERF_ALL_TASKS)
            follow_online_cpus(sampler);
        sampler->rescan_ns = system_now_ns() + RESCAN_NS;
    }
    if (source_is_on(context->start, AGENT_OVERVIEW) && !looks && !context->io)
        return OVERVIEW_MS;
    return looks && !context->sees_kernel ? LOOK_MS : DRAIN_MS;
}

// A ring reports a loss only once the next record fits, but since Linux 6.0 its events keep a
// count. On 7.3 that also rises with a late timer, so it is believed only after a full ring.
static void count_last_losses(struct perf_source *source, int cpu)
{
    uint64_t lost = 0, told = source->context->cpus[cpu].lost[source->index], values[2];
    for (size_t i = 0; i < perf_source_count(source) && perf_source_is_losing(source, cpu); i++) {
        const struct perf_event *event = perf_source_event(source, i);
        if (event->cpu == cpu && read(event->fd, values, sizeof values) == sizeof values)
            lost += values[1];
    }
    if (lost > told)
        lose(source, cpu, system_now_ns(), lost - told);
}

static void finish(struct sampler *base)
{
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    drain_rings(sampler, false);
    EACH_SOURCE (source, sampler)
        PERF_EACH_CPU (cpu, &sampler->context)
            count_last_losses(source, *cpu);
}

static void release(struct sampler *base)
{
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    perf_close_sources(sampler);
    fd_close(&sampler->devices.fd);
    perf_rings_free(sampler->context.rings);
    free(sampler->context.cpus);
    free(sampler->context.tracepoints);
}

static void watch(const struct sampler *base, struct poll_set *set)
{
    const struct perf_sampler *sampler = (const struct perf_sampler *)base;
    perf_rings_watch(sampler->context.rings, set);
    if (sampler->devices.fd >= 0)
        poll_set_add(set, sampler->devices.fd, POLLIN);
}

static void probe_kernel(struct perf_context *context)
{
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_DUMMY);
    attr.exclude_kernel = 0;
    attr.context_switch = 1;
    int fd = perf_open(&attr, 0, -1);
    context->sees_kernel = !attr.exclude_kernel;
    context->sees_switches = attr.context_switch || fd < 0;
    context->tick_ns = timer_tick_ns();
    fd_close(&fd);
}

static bool lacks_descriptors(const struct perf_context *context, const struct buffer *pids)
{
    size_t each = USUAL_EVENTS + 2 * context->sampler->started.n_tracepoints +
                  (source_is_on(context->start, AGENT_IO) ? IO_EVENTS : 0);
    struct buffer cpus = system_list_cpus(SYSTEM_PRESENT_CPUS);
    size_t wanted = 0;
    for (size_t i = 0; i < BUFFER_COUNT(pids, uint32_t); i++)
        wanted += procfs_status(BUFFER_ITEMS(pids, uint32_t)[i], "Threads") * each *
                  BUFFER_COUNT(&cpus, int);
    buffer_release(&cpus);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return wanted > files.rlim_cur;
}

// The kernel would suspend a faster clock for part of each tick, and always the same part.
static void choose_interval(struct perf_sampler *sampler)
{
    uint64_t asked_ns = sampler->context.start->interval_ns, least_ns = timer_min_period_ns();
    sampler->base.started.interval_ns = asked_ns && least_ns > asked_ns ? least_ns : asked_ns;
    recorder_set_interval(sampler->context.recorder, sampler->base.started.interval_ns);
    if (sampler->base.started.interval_ns > asked_ns)
        sampler_note(&sampler->base,
                     "Samples were taken every %u us, because kernel.perf_event_max_sample_rate "
                     "allows no more.",
                     (unsigned)(least_ns / 1000));
}

static uint32_t choose_stack_bytes(struct perf_sampler *sampler, const Pb__Start *start)
{
    size_t ring_bytes = perf_rings_bytes(sampler->context.rings, 0);
    uint32_t wanted = start->stack_bytes ? start->stack_bytes : MAX_STACK_BYTES;
    wanted = MIN(wanted + (-wanted & 7), MAX_STACK_BYTES);
    size_t slots = MAX(PERF_MIN_SAMPLES_IN_RING,
                       RING_NS / ((uint32_t)sampler->base.started.interval_ns ?: RING_NS));
    size_t affordable = ring_bytes / (start->stack_bytes ? 4 : slots) & ~7;
    if (wanted <= affordable)
        return wanted;
    sampler_note(
        &sampler->base,
        "Stack copies were cut to %zu KiB because memory or ulimit -l allowed only %zu KiB "
        "of buffer for each CPU, too little at this rate.",
        affordable >> 10, ring_bytes >> 10);
    return affordable;
}

static bool make_rings(struct perf_sampler *sampler, struct problem *problem)
{
    struct perf_context *context = &sampler->context;
    const Pb__Start *start = context->start;
    uint64_t interval_ns = sampler->base.started.interval_ns;
    bool follows_threads = source_is_on(start, AGENT_WAITS);
    // Page faults alone are sampled without an interval.
    bool is_rate_high = interval_ns && interval_ns < NS_PER_MS && !follows_threads;
    struct perf_ring_plan plan = {.agents_sharing = start->agents_sharing};
    bool has_many_records =
        follows_threads || start->n_tracepoints || source_is_on(start, AGENT_IO);
    plan.stack_bytes = !start->stacks && !has_many_records ? RING_BYTES_WITHOUT_STACKS
                       : is_rate_high                      ? RING_BYTES_AT_HIGH_RATE
                                                           : PERF_RING_BYTES;
    for (size_t i = 0; i < MAX_SOURCES; i++)
        if (source_table[i].perf && source_table[i].perf->is_wanted(context))
            plan.bytes[plan.source_count++] = MIN(source_table[i].perf->ring_bytes,
                                                  has_many_records ? SIZE_MAX : SIDE_RING_BYTES);
    if (!(context->rings = perf_rings_new(&plan, problem)))
        return false;
    context->cpus = must_alloc((BUFFER_END(perf_rings_cpus(context->rings), int)[-1] + 1) *
                               sizeof *context->cpus);
    PERF_EACH_CPU (cpu, context)
        context->cpus[*cpu].is_sampled = sampler_wants_cpu(start, *cpu);
    struct buffer isolated =
        start->system_wide || start->observes || access(ISOLATED_CPUS, R_OK) != 0
            ? (struct buffer){0}
            : system_list_cpus(ISOLATED_CPUS);
    PERF_EACH_CPU (cpu, context)
        for (size_t i = 0; i < BUFFER_COUNT(&isolated, int); i++)
            context->cpus[*cpu].is_spared |= BUFFER_ITEMS(&isolated, int)[i] == *cpu;
    buffer_release(&isolated);
    if (is_rate_high)
        own_process_hurry(start);
    sampler->base.started.stack_bytes = start->stacks ? choose_stack_bytes(sampler, start) : 0;
    return true;
}

static bool check_sources(const struct perf_context *context, struct problem *problem)
{
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        const struct perf_source_kind *kind = source_table[i].perf;
        if (kind && kind->check && kind->is_wanted(context) && !kind->check(problem))
            return false;
    }
    return true;
}

struct sampler *perf_sampler_new(const struct sampler_setup *setup, struct problem *problem)
{
    static const struct sampler_kind kind = {release, watch, drain, set_on, finish};
    const Pb__Start *start = setup->start;
    struct perf_sampler *sampler = must_alloc(sizeof *sampler);
    struct perf_context *context = &sampler->context;
    sampler_init(&sampler->base, &kind, "perf");
    sampler->probes = setup->probes;
    sampler->devices.fd = -1;
    *context = (struct perf_context){start, &sampler->base, setup->recorder,
                                     recorder_tasks(setup->recorder), .scope = setup->scope};
    bool has_tracepoints = (!source_table_is_whole || tracepoints_resolve(context, problem)) &&
                           check_sources(context, problem);
    context->is_frugal = lacks_descriptors(context, setup->pids);
    probe_kernel(context);
    choose_interval(sampler);
    copy_guard_begin(sampler, setup->pids);
    if (!has_tracepoints ||
        (source_is_on(start, AGENT_WAITS) && !context->sees_switches &&
         !problem_set(problem, "its kernel does not record context switches. Linux 4.3 does.")) ||
        (!start->interval_ns && start->sources & AGENT_CPU &&
         !problem_set(problem, "no sampling interval was given.")) ||
        !make_rings(sampler, problem) || !perf_open_best(sampler, setup, problem)) {
        sampler_free(&sampler->base);
        return NULL;
    }
    sampler->base.started.kernel_sampled = context->sees_kernel;
    context->on = context->subject == PERF_FROM_EXEC && !start->paused;
    if (context->subject == PERF_ALL_TASKS)
        scope_see_everything(setup->scope);
    if (sampler->awaits_names)
        sampler_note(&sampler->base,
                     "Without root, only the login's own processes are sampled, and "
                     "a new one from up to 0.15 s after its start.");
    return &sampler->base;
}
