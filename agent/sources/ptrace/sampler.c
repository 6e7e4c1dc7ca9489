// Samples without perf events: at each tick it stops, one by one, the threads that are running.
// A sample weighs one interval, and the host fits a thread's samples to its CPU time.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "agent/os/random.h"
#include "agent/sources/ptrace/poll_states.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

// A stop costs its thread about as much as two context switches and a wake-up.
#define DEFAULT_INTERVAL_NS (10 * NS_PER_MS)
#define WAKE_NS 50000 // from the agent's preempting a thread to its tick
#define LEAVE_NS NS_PER_S
#define TRANSFER_NS (4 * NS_PER_S) // for which one that is being completed can hold up the end
#define ACTIVE_NS (3 * NS_PER_S)   // for which a thread that has run is looked at twice

enum {
    IDLE_MS = 1000
};

struct ptrace_sampler {
    struct sampler base;
    struct task_scan task_scan;
    bool on, has_due, is_finished;
    int timer_fd;
    uint64_t due_ns; // by the timer's clock
    uint32_t seed;
    struct watched *sampled;
    struct tracee stopped;
    bool has_sample;
    struct sample sample;
    size_t stack_bytes;
    uint8_t stack[SNAPSHOT_MAX_STACK_BYTES];
};

#define EACH_THREAD(thread, sampler)                                                               \
    for (struct watched * (thread) = BUFFER_ITEMS(&(sampler)->task_scan.threads, struct watched),  \
                          *end = BUFFER_END(&(sampler)->task_scan.threads, struct watched);        \
         (thread) != end; (thread)++)

// A thread that was waiting for a CPU stands where it was preempted or woken, which is not where
// it spends its time. Its wait is known once it has run: then it began before the tick.
static bool was_waiting(const struct watched *thread, uint64_t stopped_ns)
{
    return procfs_waited_ns(thread->id.pid, thread->id.tid) - thread->waited_ns >
           stopped_ns - thread->tick_ns + WAKE_NS;
}

// Only copies, because the thread is waiting. But a new one may end as soon as it is let go.
static void look(void *context, const struct tracee *tracee)
{
    struct ptrace_sampler *sampler = context;
    struct watched *thread = sampler->sampled;
    sampler->stopped = *tracee;
    tracee_snapshot(tracee, &sampler->sample.user);
    sampler->stack_bytes = tracee_read(tracee, sampler->sample.user.sp, sampler->stack,
                                       sampler->base.started.stack_bytes);
    // A new one's earlier waits are not known apart, so it goes by what it has mostly done.
    sampler->has_sample =
        (!was_waiting(thread, system_now_ns()) ||
         (!thread->is_introduced &&
          procfs_waited_ns(thread->id.pid, thread->id.tid) < procfs_scheduler_ns(thread->id))) &&
        task_scan_introduce(&sampler->task_scan, thread);
}

static bool samples_cpu(const struct ptrace_sampler *sampler, const struct watched *thread)
{
    return sampler->on && sampler_wants_cpu(sampler->task_scan.setup.start, thread->stat.cpu);
}

static bool counts_faults(const struct ptrace_sampler *sampler)
{
    return source_is_on(sampler->task_scan.setup.start, AGENT_HEAP);
}

static bool wants_cpu_time(const struct ptrace_sampler *sampler)
{
    return sampler->task_scan.setup.start->sources & AGENT_CPU;
}

// Without a stack: where a thread stands now says nothing of where it faulted.
static void tell_faults(struct ptrace_sampler *sampler, struct watched *thread, uint64_t time_ns)
{
    if (sampler->on && thread->stat.faults > thread->told_faults)
        recorder_event(sampler->task_scan.setup.recorder, TRACE_FAULTS, thread->id.tid, time_ns,
                       thread->stat.faults - thread->told_faults);
    thread->told_faults = thread->stat.faults;
}

// Returns whether any thread is still traced.
static bool work_on_stops(struct ptrace_sampler *sampler)
{
    const struct sampler_setup *setup = &sampler->task_scan.setup;
    bool any = false;
    EACH_THREAD (thread, sampler) {
        sampler->has_sample = false;
        sampler->sampled = thread;
        if (thread->stop.state)
            stop_work(&thread->stop, setup->app_pid, look, sampler);
        // It cannot be stopped again, but its stack stays as it was.
        if (thread->is_due && thread->stop.state == STOP_TRANSFERRING && !sampler->has_sample)
            look(sampler, &thread->stop.after_call);
        thread->is_due = false;
        any |= thread->stop.state;
        if (!sampler->has_sample || !samples_cpu(sampler, thread) ||
            !task_scan_refresh(&sampler->task_scan, thread) || !wants_cpu_time(sampler))
            continue;
        sampler->sample.time_ns = system_now_ns();
        sampler->sample.tid = thread->id.tid;
        sampler->sample.cpu = thread->stat.cpu;
        // What it used between the look and the stop is what every burst lacks at its start.
        if (tracee_was_asleep(sampler->stopped))
            recorder_event(setup->recorder, TRACE_MISSED, thread->id.tid, sampler->sample.time_ns,
                           0);
        else
            recorder_sample(setup->recorder, thread->id.pid, &sampler->sample, sampler->stack,
                            sampler->stack_bytes);
    }
    return any;
}

static void stop_if_running(struct ptrace_sampler *sampler, struct watched *thread,
                            uint64_t tick_ns)
{
    bool is_transferring = thread->stop.state == STOP_TRANSFERRING;
    if (!samples_cpu(sampler, thread) || (thread->stop.state && !is_transferring) ||
        !wants_cpu_time(sampler))
        return;
    thread->tick_ns = tick_ns;
    thread->waited_ns = procfs_waited_ns(thread->id.pid, thread->id.tid);
    // Nothing may come between the look and the stop, or the start of a burst would be missed.
    int fd = procfs_open_thread_file(thread->id, "syscall");
    char answer = 0;
    bool runs = read(fd, &answer, 1) == 1 ? answer == 'r' : thread->stat.state == 'R';
    if (runs && !is_transferring)
        stop_begin(&thread->stop, thread->id.pid, thread->id.tid);
    sampler->has_due |= thread->is_due = runs && is_transferring;
    fd_close(&fd);
}

static void stop_if_new(void *context, struct watched *thread)
{
    const struct ptrace_sampler *sampler = context;
    thread->tick_ns = system_now_ns();
    // Its CPU is not known yet.
    if (sampler->on && !sampler->task_scan.setup.start->n_cpus && thread->stat.state == 'R')
        stop_begin(&thread->stop, thread->id.pid, thread->id.tid);
}

// Uneven, so that the ticks cannot keep step with a periodic program, and by a timer, since a
// timeout would begin wherever the program lets the agent run.
static void set_timer(struct ptrace_sampler *sampler)
{
    uint64_t interval_ns = sampler->base.started.interval_ns, now_ns = clock_now_ns();
    sampler->due_ns = MAX(sampler->due_ns, now_ns - MIN(now_ns, interval_ns));
    while (sampler->due_ns <= now_ns)
        sampler->due_ns +=
            interval_ns / 2 + random_below(&sampler->seed, MIN(interval_ns, NS_PER_S));
    timerfd_settime(
        sampler->timer_fd, TFD_TIMER_ABSTIME,
        &(struct itimerspec){.it_value = {sampler->due_ns / NS_PER_S, sampler->due_ns % NS_PER_S}},
        NULL);
}

static void tick(struct ptrace_sampler *sampler)
{
    uint64_t tick_ns = system_now_ns();
    bool polls = sampler->on && source_is_on(sampler->task_scan.setup.start, AGENT_WAITS);
    // A thread that is found after the poll would lose a tick of its first wait.
    if (polls)
        task_scan_meet_new(&sampler->task_scan, NULL, NULL);
    task_scan_update(&sampler->task_scan);
    EACH_THREAD (thread, sampler) {
        task_scan_read(&sampler->task_scan, thread, samples_cpu(sampler, thread));
        if (counts_faults(sampler))
            tell_faults(sampler, thread, tick_ns);
    }
    // After any exec that the readings have told of: a new thread has no state before that.
    if (polls)
        poll_states(&sampler->task_scan, system_now_ns(), sampler->base.started.stack_bytes);
    tasks_tell_cpu_time(recorder_tasks(sampler->task_scan.setup.recorder), tick_ns);
    task_scan_drop_ended(&sampler->task_scan, system_now_ns());
    set_timer(sampler);
    task_scan_meet_new(&sampler->task_scan, stop_if_new, sampler);
    EACH_THREAD (thread, sampler)
        if (thread->is_introduced &&
            (thread->stat.state == 'R' || tick_ns - thread->ran_ns < ACTIVE_NS))
            stop_if_running(sampler, thread, tick_ns);
}

static void read_mappings(void *context, uint32_t pid, bool is_new)
{
    struct task_scan *task_scan = &((struct ptrace_sampler *)context)->task_scan;
    // The task scan must see an exec before the new program's mappings are added.
    if (is_new) {
        task_scan_meet_new(task_scan, NULL, NULL);
        task_scan_update(task_scan);
        EACH_THREAD (thread, (struct ptrace_sampler *)context)
            if (thread->id.tid == pid)
                task_scan_read(task_scan, thread, samples_cpu(context, thread));
    }
    tasks_read_mappings(recorder_tasks(task_scan->setup.recorder), pid);
}

static void drain_probes(struct ptrace_sampler *sampler)
{
    struct probes *probes = sampler->task_scan.setup.probes;
    uint64_t until_ns = system_now_ns();
    probes_refresh(probes);
    probes_each_busy(probes, read_mappings, sampler);
    probes_drain(probes, until_ns);
}

static int drain(struct sampler *base)
{
    struct ptrace_sampler *sampler = (struct ptrace_sampler *)base;
    drain_probes(sampler);
    work_on_stops(sampler);
    if (clock_now_ns() >= sampler->due_ns)
        tick(sampler);
    if (sampler->has_due)
        work_on_stops(sampler);
    sampler->has_due = false;
    return IDLE_MS;
}

static void set_on(struct sampler *base, bool on)
{
    struct ptrace_sampler *sampler = (struct ptrace_sampler *)base;
    EACH_THREAD (thread, sampler)
        task_scan_read(&sampler->task_scan, thread, samples_cpu(sampler, thread));
    sampler->on = on;
}

static void finish(struct sampler *base)
{
    struct ptrace_sampler *sampler = (struct ptrace_sampler *)base;
    sampler->on = false;
    sampler->is_finished = true;
    drain_probes(sampler);
    for (uint64_t hurry_ns = system_now_ns() + TRANSFER_NS;
         work_on_stops(sampler) && system_now_ns() < hurry_ns + LEAVE_NS; poll(NULL, 0, 1))
        EACH_THREAD (thread, sampler)
            if (system_now_ns() >= hurry_ns)
                stop_hurry(&thread->stop);
}

static void release(struct sampler *base)
{
    if (!((struct ptrace_sampler *)base)->is_finished)
        finish(base);
    task_scan_release(&((struct ptrace_sampler *)base)->task_scan);
    fd_close(&((struct ptrace_sampler *)base)->timer_fd);
}

// A stop is announced by SIGCHLD, which wakes the main loop.
static void watch(const struct sampler *base, struct poll_set *set)
{
    poll_set_add(set, ((const struct ptrace_sampler *)base)->timer_fd, POLLIN);
}

// Opening a process's memory takes the same right as tracing it, and disturbs nothing.
bool ptrace_may_trace(uint32_t pid, struct problem *problem)
{
    if (tracee_request(PTRACE_SEIZE, 0, 0, 0) != 0 && errno != ESRCH)
        return problem_set(problem, "a security policy forbids ptrace. In a container, add the "
                                    "SYS_PTRACE capability.");
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/mem", pid);
    int fd = pid ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool allowed = !pid || fd >= 0 || errno == ESRCH; // its first thread has ended
    fd_close(&fd);
    return allowed || problem_set(problem,
                                  "process %u may not be traced: it is another user's, or "
                                  "kernel.yama.ptrace_scope forbids it. Rerun with -sudo.",
                                  pid);
}

struct sampler *ptrace_sampler_new(const struct sampler_setup *setup, struct problem *problem)
{
    static const struct sampler_kind kind = {release, watch, drain, set_on, finish};
    const Pb__Start *start = setup->start;
    if (start->system_wide) {
        problem_set(problem, "ptrace cannot sample every process. Name some with -target-process.");
        return NULL;
    }
    bool allowed = ptrace_may_trace(setup->app_pid, problem);
    for (size_t i = 0; i < BUFFER_COUNT(setup->pids, uint32_t) && allowed; i++)
        allowed = ptrace_may_trace(BUFFER_ITEMS(setup->pids, uint32_t)[i], problem);
    if (!allowed)
        return NULL;
    struct ptrace_sampler *sampler = must_alloc(sizeof *sampler);
    sampler_init(&sampler->base, &kind, "ptrace");
    Pb__Started *started = &sampler->base.started;
    started->interval_ns =
        start->interval_is_chosen ? MAX(start->interval_ns, NS_PER_MS) : DEFAULT_INTERVAL_NS;
    started->stack_bytes =
        !start->stacks ? 0 : MIN(start->stack_bytes ?: UINT32_MAX, SNAPSHOT_MAX_STACK_BYTES);
    recorder_set_interval(setup->recorder, started->interval_ns);
    sampler->seed = system_now_ns();
    sampler->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    task_scan_open(&sampler->task_scan, setup);
    sampler->on = setup->app_pid && !start->paused;
    return &sampler->base;
}
