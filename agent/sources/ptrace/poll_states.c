#include "agent/sources/ptrace/poll_states.h"

#include "agent/sources/affinity.h"
#include "agent/sources/blocked_poll.h"

// /proc does not tell running from ready, but a CPU runs one thread.
static bool shares_cpu(const struct watched *first, const struct watched *thread)
{
    for (; first < thread; first++)
        if (first->stat.cpu == thread->stat.cpu && first->stat.state == 'R')
            return true;
    return false;
}

static void poll_thread(struct task_scan *task_scan, struct watched *thread, uint64_t tick_ns,
                        size_t stack_bytes)
{
    struct recorder *recorder = task_scan->setup.recorder;
    struct task_id id = thread->id;
    struct thread *known = tasks_discover(recorder_tasks(recorder), id);
    struct thread_notes *notes = &known->notes;
    uint64_t cpu_ns = procfs_cpu_ns(id.pid, id.tid, &thread->stat);
    enum thread_state state =
        procfs_is_blocked(&thread->stat)                                        ? THREAD_LOCATED
        : shares_cpu(BUFFER_ITEMS(&task_scan->threads, struct watched), thread) ? THREAD_READY
                                                                                : THREAD_RUNNING;
    if (cpu_ns == thread->told_cpu_ns && state == notes->state)
        return;
    uint64_t waited_ns = procfs_waited_ns(id.pid, id.tid);
    if (notes->state != THREAD_UNTOLD && waited_ns > thread->told_waited_ns)
        recorder_event(recorder, TRACE_READY_TIME, id.tid, tick_ns,
                       waited_ns - thread->told_waited_ns);
    thread->told_cpu_ns = cpu_ns;
    thread->told_waited_ns = waited_ns;
    // One that is blocked again has run in between.
    if (state != notes->state || state == THREAD_LOCATED) {
        affinity_follow(recorder, known, tick_ns);
        recorder_event(recorder, TRACE_RUN, id.tid, tick_ns, thread->stat.cpu + 1);
        if (state != THREAD_RUNNING)
            recorder_event(recorder, state == THREAD_READY ? TRACE_PREEMPT : TRACE_BLOCK, id.tid,
                           tick_ns, 0);
    }
    notes->state = state;
    if (state == THREAD_LOCATED)
        blocked_poll_locate(recorder, id, stack_bytes);
}

void poll_states(struct task_scan *task_scan, uint64_t tick_ns, size_t stack_bytes)
{
    const struct watched *mapped = NULL;
    for (size_t i = 0; i < BUFFER_COUNT(&task_scan->threads, struct watched); i++) {
        struct watched *thread = &BUFFER_ITEMS(&task_scan->threads, struct watched)[i];
        if (thread->stat.state == 'Z')
            continue;
        // One thread's reading of the mappings serves its whole process.
        if (thread->stat.vsize != thread->mapped_vsize &&
            (!mapped || mapped->id.pid != thread->id.pid))
            tasks_read_mappings(recorder_tasks(task_scan->setup.recorder),
                                (mapped = thread)->id.pid);
        thread->mapped_vsize = thread->stat.vsize;
        poll_thread(task_scan, thread, tick_ns, stack_bytes);
    }
}
