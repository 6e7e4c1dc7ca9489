#include "agent/sources/ptrace/task_scan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/clock.h"

#define SEARCH_NS (100 * NS_PER_MS)

enum {
    MAX_PROBED = 32
};

static struct tasks *tasks_of(const struct task_scan *task_scan)
{
    return recorder_tasks(task_scan->setup.recorder);
}

static struct watched *find(const struct task_scan *task_scan, uint32_t tid)
{
    for (size_t i = 0; i < BUFFER_COUNT(&task_scan->threads, struct watched); i++)
        if (BUFFER_ITEMS(&task_scan->threads, struct watched)[i].id.tid == tid)
            return &BUFFER_ITEMS(&task_scan->threads, struct watched)[i];
    return NULL;
}

bool task_scan_introduce(struct task_scan *task_scan, struct watched *thread)
{
    if (thread->is_introduced)
        return true;
    if (!procfs_read_stat(thread->id.pid, thread->id.tid, &thread->stat) ||
        thread->stat.state == 'Z') {
        thread->stat.state = 'Z';
        return false;
    }
    // It belongs to the new program, if there has been an exec.
    struct watched *leader = find(task_scan, thread->id.pid);
    if (leader && leader->is_introduced && leader->stat.layout != thread->stat.layout)
        task_scan_read(task_scan, leader, true);
    thread->charged_ns = system_now_ns();
    thread->is_introduced = true;
    tasks_discover_new(tasks_of(task_scan), thread->id);
    if (thread->id.pid == thread->id.tid) {
        thread->mapped_vsize = thread->stat.vsize;
        thread->mapped_ns = thread->charged_ns;
    }
    return true;
}

// What a thread used before it was found counts only if it began during the run.
static void add_threads(struct task_scan *task_scan, uint32_t pid, bool are_new)
{
    struct buffer tids = procfs_list(pid);
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t); i++) {
        struct watched thread = {.id = {pid, BUFFER_ITEMS(&tids, uint32_t)[i]}};
        if (find(task_scan, thread.id.tid) || !task_scan_introduce(task_scan, &thread))
            continue;
        thread.cpu_ns = are_new ? 0 : procfs_cpu_ns(pid, thread.id.tid, &thread.stat);
        thread.told_faults = are_new ? 0 : thread.stat.faults;
        buffer_append(&task_scan->threads, &thread, sizeof thread);
    }
    buffer_release(&tids);
}

static void add_processes(struct task_scan *task_scan, const struct buffer *pids, bool are_new)
{
    for (size_t i = 0; i < BUFFER_COUNT(pids, uint32_t); i++)
        add_threads(task_scan, BUFFER_ITEMS(pids, uint32_t)[i], are_new);
}

// The last field of /proc/loadavg is the number of the newest thread.
static uint32_t read_last_pid(void)
{
    char load[96];
    system_read_field("/proc/loadavg", "", load, sizeof load);
    return strtoul(strrchr(load, ' ') ?: "0", NULL, 10);
}

void task_scan_open(struct task_scan *task_scan, const struct sampler_setup *setup)
{
    *task_scan =
        (struct task_scan){.setup = *setup, .last_pid = read_last_pid(), .pids = procfs_list(0)};
    add_processes(task_scan, setup->pids, false);
}

void task_scan_release(struct task_scan *task_scan)
{
    buffer_release(&task_scan->threads);
    buffer_release(&task_scan->pids);
}

// An orphan of the application's has become the agent's child. The agent's own helpers, such as
// the one that saves a window, have no exit signal.
static void take_fork(struct task_scan *task_scan, uint32_t pid, uint32_t parent_pid)
{
    struct procfs_stat stat;
    bool is_orphan =
        (pid_t)parent_pid == getpid() && procfs_read_stat(pid, pid, &stat) && stat.has_exit_signal;
    scope_fork(task_scan->setup.scope, pid, is_orphan ? task_scan->setup.app_pid : parent_pid);
}

static bool is_watched(const struct task_scan *task_scan, uint32_t pid)
{
    for (size_t i = 0; i < BUFFER_COUNT(&task_scan->threads, struct watched); i++)
        if (BUFFER_ITEMS(&task_scan->threads, struct watched)[i].id.pid == pid)
            return true;
    return false;
}

// Whoever has the number at the next search may be another.
static void forget_pid(struct task_scan *task_scan, uint32_t pid)
{
    for (size_t i = BUFFER_COUNT(&task_scan->pids, uint32_t); i-- > 0;)
        if (BUFFER_ITEMS(&task_scan->pids, uint32_t)[i] == pid)
            buffer_splice(&task_scan->pids, i * sizeof pid, sizeof pid, 0);
}

// Both lists rise.
static void add_children(struct task_scan *task_scan)
{
    struct buffer now = procfs_list(0);
    const uint32_t *old = BUFFER_ITEMS(&task_scan->pids, uint32_t);
    for (size_t i = 0, j = 0; i < BUFFER_COUNT(&now, uint32_t); i++) {
        uint32_t pid = BUFFER_ITEMS(&now, uint32_t)[i];
        while (j < BUFFER_COUNT(&task_scan->pids, uint32_t) && old[j] < pid)
            j++;
        if ((j == BUFFER_COUNT(&task_scan->pids, uint32_t) || old[j] != pid) &&
            !is_watched(task_scan, pid))
            take_fork(task_scan, pid, procfs_status(pid, "PPid"));
        if (scope_chose(task_scan->setup.scope, pid))
            add_threads(task_scan, pid, true);
    }
    buffer_release(&task_scan->pids);
    task_scan->pids = now;
}

// Returns whether the number is known to /proc.
static bool probe(struct task_scan *task_scan, uint32_t tid,
                  void (*meet)(void *context, struct watched *thread), void *context)
{
    char text[512];
    if (find(task_scan, tid))
        return true;
    if (!procfs_read_thread_file((struct task_id){tid, tid}, "status", text, sizeof text))
        return false;
    const char *state = strstr(text, "\nState:\t"), *pid = strstr(text, "\nTgid:"),
               *parent = strstr(text, "\nPPid:");
    if (!state || !pid || !parent)
        return true;
    struct watched thread = {.id = {strtoul(pid + 6, NULL, 10), tid}, .stat.state = state[8]};
    if (thread.id.pid == tid) {
        take_fork(task_scan, tid, strtoul(parent + 6, NULL, 10));
        size_t at = BUFFER_COUNT(&task_scan->pids, uint32_t);
        while (at && BUFFER_ITEMS(&task_scan->pids, uint32_t)[at - 1] > tid)
            at--;
        memcpy(buffer_splice(&task_scan->pids, at * sizeof tid, 0, sizeof tid), &tid, sizeof tid);
    }
    if (!scope_chose(task_scan->setup.scope, thread.id.pid))
        return true;
    if (meet)
        meet(context, &thread);
    buffer_append(&task_scan->threads, &thread, sizeof thread);
    return true;
}

// Most rounds find no new number, and need read nothing else. After many new ones, the search of
// all /proc is due at once.
void task_scan_meet_new(struct task_scan *task_scan,
                        void (*meet)(void *context, struct watched *thread), void *context)
{
    uint32_t last_pid = read_last_pid();
    uint32_t first = task_scan->unborn_pid ?: task_scan->last_pid + 1;
    uint32_t new_count = last_pid - task_scan->last_pid;
    task_scan->last_pid = last_pid;
    task_scan->unborn_pid = 0;
    if (new_count > MAX_PROBED) {
        task_scan->searched_ns = 0;
        return;
    }
    // The newest is the likeliest to be running, and its first moments are soon over.
    bool is_seen = !new_count || probe(task_scan, last_pid, meet, context);
    for (uint32_t tid = first; tid < last_pid + !new_count; tid++)
        probe(task_scan, tid, meet, context);
    // It may be a child of one of those, or have its number and nothing else yet.
    if (new_count && !find(task_scan, last_pid) && (new_count > 1 || !is_seen))
        task_scan->unborn_pid = probe(task_scan, last_pid, meet, context) ? 0 : last_pid;
}

void task_scan_update(struct task_scan *task_scan)
{
    uint64_t now_ns = system_now_ns();
    bool is_due = now_ns - task_scan->searched_ns >= SEARCH_NS;
    if (is_due && task_scan->setup.start->observes) {
        struct buffer pids = {0};
        scope_find(task_scan->setup.scope, &pids, &(struct problem){""});
        add_processes(task_scan, &pids, true);
        buffer_release(&pids);
    }
    if (is_due) {
        add_children(task_scan);
        task_scan->searched_ns = now_ns;
    }
    task_scan_drop_ended(task_scan, now_ns);
}

void task_scan_drop_ended(struct task_scan *task_scan, uint64_t now_ns)
{
    for (size_t i = BUFFER_COUNT(&task_scan->threads, struct watched); i-- > 0;) {
        const struct watched *thread = &BUFFER_ITEMS(&task_scan->threads, struct watched)[i];
        if (thread->stat.state != 'Z' || thread->stop.state)
            continue;
        if (thread->is_introduced) {
            recorder_event(task_scan->setup.recorder, TRACE_GONE, thread->id.tid, now_ns, 0);
            tasks_exit(tasks_of(task_scan), now_ns, thread->id);
        }
        uint32_t pid = thread->id.pid;
        uint64_t start_ticks = thread->stat.start_ticks;
        buffer_splice(&task_scan->threads, i * sizeof *thread, sizeof *thread, 0);
        // A process is never younger than its threads, also after an exec.
        if (!is_watched(task_scan, pid) &&
            (!procfs_is_alive(pid) || procfs_start_ticks(pid) > start_ticks))
            forget_pid(task_scan, pid);
    }
}

static void charge(struct task_scan *task_scan, struct watched *thread, bool counts)
{
    uint64_t cpu_ns = procfs_cpu_ns(thread->id.pid, thread->id.tid, &thread->stat);
    struct thread *known = tasks_find(tasks_of(task_scan), thread->id.tid);
    uint64_t now_ns = system_now_ns(), used_ns = cpu_ns - MIN(thread->cpu_ns, cpu_ns);
    if (counts && used_ns && known)
        tasks_charge(tasks_of(task_scan), known, used_ns,
                     now_ns -
                         MIN(MAX(used_ns, MIN(now_ns - thread->charged_ns, SEARCH_NS)), now_ns),
                     now_ns);
    thread->charged_ns = now_ns;
    thread->ran_ns = used_ns ? now_ns : thread->ran_ns;
    thread->cpu_ns = cpu_ns ?: thread->cpu_ns;
}

bool task_scan_read(struct task_scan *task_scan, struct watched *thread, bool counts)
{
    if (!task_scan_introduce(task_scan, thread))
        return false;
    struct procfs_stat before = thread->stat;
    if (!procfs_read_stat(thread->id.pid, thread->id.tid, &thread->stat)) {
        thread->stat.state = 'Z';
        return false;
    }
    // It has ended, and its number is already another's.
    if (thread->stat.start_ticks != before.start_ticks) {
        if (thread->id.pid == thread->id.tid)
            scope_fork(task_scan->setup.scope, thread->id.pid, thread->stat.parent_pid);
        // It may be read again before it is dropped, and must not pass for the other then.
        thread->stat.start_ticks = before.start_ticks;
        thread->stat.layout = before.layout + 1;
        thread->stat.state = 'Z';
        return false;
    }
    if (thread->stat.ticks != before.ticks || !counts)
        charge(task_scan, thread, counts);
    // The layout is blank while exec builds it, and once the process has let go of its memory.
    thread->stat.layout = thread->stat.layout ?: before.layout;
    if (thread->stat.layout != before.layout && thread->id.pid == thread->id.tid) {
        tasks_exec(tasks_of(task_scan), system_now_ns(), thread->id.pid, thread->stat.name);
        tasks_read_mappings(tasks_of(task_scan), thread->id.pid);
        thread->mapped_ns = 0;
    } else if (strcmp(thread->stat.name, before.name) != 0) {
        tasks_rename(tasks_of(task_scan), system_now_ns(), thread->id, thread->stat.name);
    }
    return thread->stat.state != 'Z';
}

bool task_scan_refresh(struct task_scan *task_scan, struct watched *thread)
{
    uint64_t layout = thread->stat.layout, now_ns = system_now_ns();
    if (!task_scan_read(task_scan, thread, true) || thread->stat.layout != layout)
        return thread->stat.layout == layout;
    charge(task_scan, thread, true);
    if (thread->stat.vsize != thread->mapped_vsize || now_ns - thread->mapped_ns >= NS_PER_S) {
        tasks_read_mappings(tasks_of(task_scan), thread->id.pid);
        thread->mapped_vsize = thread->stat.vsize;
        thread->mapped_ns = now_ns;
    }
    return true;
}
