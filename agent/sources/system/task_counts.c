// What /proc counts for each process: CPU time, memory and storage. Without a sampler, also for
// each thread.
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/os/system.h"
#include "agent/sources/source.h"
#include "proto/clock.h"

#define LEAST_PERIOD_NS (1000 * NS_PER_MS)
#define MOST_PERIOD_NS (5 * NS_PER_S)

enum {
    COST_RATIO = 500, // of the period to a round's CPU time
};

// What the host was last sent about a task.
struct sent {
    struct task_id id; // with a TID of 0 for a whole process
    uint64_t hashes[2];
    uint64_t storage_tally; // changes with any of its TRACE_STORAGE_COUNTS
};

struct task_counts {
    struct buffer before, now; // of struct sent, in rising order
    size_t next;               // of `before`
    uint64_t due_ns;
    uint32_t segment;
    bool restates;
};

static uint64_t order_of(struct task_id id)
{
    return (uint64_t)id.pid << 32 | id.tid;
}

// Those that came before it in the last round, and have not come in this one, are gone.
static void pass_over(struct task_counts *counts, struct recorder *recorder, uint64_t order)
{
    const struct sent *all = BUFFER_ITEMS(&counts->before, struct sent);
    for (; counts->next < BUFFER_COUNT(&counts->before, struct sent) &&
           order_of(all[counts->next].id) < order;
         counts->next++)
        if (!all[counts->next].id.tid)
            recorder_event(recorder, TRACE_COUNTS_END, all[counts->next].id.pid, system_now_ns(),
                           0);
}

static struct sent *carry_on(struct task_counts *counts, struct recorder *recorder,
                             struct task_id id)
{
    pass_over(counts, recorder, order_of(id));
    const struct sent *all = BUFFER_ITEMS(&counts->before, struct sent);
    bool is_known = counts->next < BUFFER_COUNT(&counts->before, struct sent) &&
                    order_of(all[counts->next].id) == order_of(id);
    counts->next += is_known;
    buffer_append(&counts->now,
                  is_known && !counts->restates ? &all[counts->next - 1] : &(struct sent){.id = id},
                  sizeof *all);
    return BUFFER_END(&counts->now, struct sent) - 1;
}

// Returns whether it has changed.
static bool send_if_changed(struct recorder *recorder, struct trace_record *record,
                            const char *name, uint64_t *sent_hash)
{
    uint64_t hash = 1;
    for (unsigned i = 0; i < record->count; i++)
        hash = (hash + record->values[i]) * UINT64_C(0x9e3779b97f4a7c15);
    for (const char *at = name; *at; at++)
        hash = (hash + (uint8_t)*at) * UINT64_C(0x9e3779b97f4a7c15);
    if (hash == *sent_hash)
        return false;
    *sent_hash = hash;
    record->time_ns = system_now_ns();
    record->text = name;
    record->text_bytes = strlen(name);
    recorder_trace(recorder, record);
    return true;
}

static int compare_numbers(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static void read_threads(struct task_counts *counts, struct recorder *recorder, uint32_t pid)
{
    struct buffer tids = procfs_list(pid);
    if (tids.size)
        qsort(tids.bytes, BUFFER_COUNT(&tids, uint32_t), sizeof(uint32_t), compare_numbers);
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t); i++) {
        uint32_t tid = BUFFER_ITEMS(&tids, uint32_t)[i];
        struct procfs_stat stat;
        if (procfs_read_stat(pid, tid, &stat))
            send_if_changed(recorder,
                            &(struct trace_record){TRACE_THREAD_COUNTS, tid, .count = 3,
                                                   .values = {pid, procfs_cpu_ns(pid, tid, &stat),
                                                              procfs_waited_ns(pid, tid)}},
                            stat.name,
                            carry_on(counts, recorder, (struct task_id){pid, tid})->hashes);
    }
    buffer_release(&tids);
}

static void keep_threads(struct task_counts *counts, struct recorder *recorder, uint32_t pid)
{
    const struct sent *all = BUFFER_ITEMS(&counts->before, struct sent);
    while (counts->next < BUFFER_COUNT(&counts->before, struct sent) &&
           all[counts->next].id.pid == pid)
        carry_on(counts, recorder, all[counts->next].id);
}

static bool add_bytes(struct task_id id, uint64_t bytes[2])
{
    char text[512];
    procfs_read_thread_file(id, "io", text, sizeof text);
    const char *lines[] = {strstr(text, "\nread_bytes:"), strstr(text, "\nwrite_bytes:")};
    for (int i = 0; i < 2; i++)
        bytes[i] += lines[i] ? strtoull(strchr(lines[i], ':') + 1, NULL, 10) : 0;
    return lines[1];
}

// Of the agent, only what its children have done counts.
static void read_storage(struct recorder *recorder, uint32_t pid, bool is_agent,
                         const struct procfs_stat *stat, struct sent *sent)
{
    uint64_t all[2] = {0}, own[2] = {0};
    if (!add_bytes((struct task_id){pid, 0}, all))
        return;
    uint64_t tally = 1 + all[0] + all[1] + stat->children_faults;
    if (tally == sent->storage_tally)
        return;
    sent->storage_tally = tally;
    struct buffer tids = all[0] || all[1] ? procfs_list(pid) : (struct buffer){0};
    for (size_t i = 0; i < BUFFER_COUNT(&tids, uint32_t); i++)
        add_bytes((struct task_id){pid, BUFFER_ITEMS(&tids, uint32_t)[i]}, own);
    buffer_release(&tids);
    // Again, since the whole must not be older than its parts.
    all[0] = all[1] = 0;
    if (!add_bytes((struct task_id){pid, 0}, all))
        return;
    bool is_lone_reaper = stat->children_faults && stat->thread_count == 1 && !is_agent;
    send_if_changed(
        recorder,
        &(struct trace_record){TRACE_STORAGE_COUNTS, pid, .count = 6,
                               .values = {all[0] - is_agent * own[0], all[1] - is_agent * own[1],
                                          own[0], own[1], is_lone_reaper, stat->children_faults}},
        "", &sent->hashes[1]);
}

// The counts of one that seems not to have run only come later, so the rest of them can wait.
static void read_process(struct task_counts *counts, const struct poll_context *context,
                         uint32_t pid)
{
    struct recorder *recorder = context->recorder;
    struct procfs_stat stat;
    bool is_agent = (pid_t)pid == getpid();
    bool is_wanted = context->start->system_wide ? scope_has(context->scope, pid)
                                                 : scope_chose(context->scope, pid);
    if ((!is_agent && !is_wanted) || !procfs_read_stat(pid, 0, &stat))
        return;
    if (is_agent)
        stat.ticks = stat.major_faults = stat.resident_pages = 0;
    struct sent *sent = carry_on(counts, recorder, (struct task_id){pid, 0});
    struct trace_record record = {
        TRACE_PROCESS_COUNTS, pid, .count = 7,
        .values = {stat.parent_pid, stat.start_ticks, procfs_ticks_ns(stat.ticks),
                   procfs_ticks_ns(stat.children_ticks), stat.major_faults,
                   stat.resident_pages * getpagesize(), is_agent}};
    bool has_run = send_if_changed(recorder, &record, stat.name, sent->hashes) ||
                   context->is_boundary || stat.state == 'R' || stat.state == 'D';
    if (has_run)
        read_storage(recorder, pid, is_agent, &stat, sent);
    if (has_run && !is_agent && strcmp(context->started->sampler, SAMPLER_NONE) == 0)
        read_threads(counts, recorder, pid);
    else
        keep_threads(counts, recorder, pid);
}

static int poll_counts(void *state, const struct poll_context *context)
{
    struct task_counts *counts = state;
    uint64_t now_ns = system_now_ns();
    if (!(context->start->sources & AGENT_TASK_SUMS) ||
        (now_ns < counts->due_ns && !context->is_boundary))
        return POLL_IDLE_MS;
    uint64_t used_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    counts->restates = counts->segment != recorder_segment(context->recorder);
    counts->segment = recorder_segment(context->recorder);
    recorder_event(context->recorder, TRACE_ROUND, 0, now_ns, 0);
    struct buffer pids = procfs_list(0);
    for (size_t i = 0; i < BUFFER_COUNT(&pids, uint32_t); i++)
        read_process(counts, context, BUFFER_ITEMS(&pids, uint32_t)[i]);
    pass_over(counts, context->recorder, UINT64_MAX);
    buffer_release(&pids);
    buffer_release(&counts->before);
    counts->before = counts->now;
    counts->now = (struct buffer){0};
    counts->next = 0;
    used_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - used_ns;
    counts->due_ns =
        now_ns + (context->is_boundary || counts->restates
                      ? LEAST_PERIOD_NS
                      : MIN(MAX(used_ns * COST_RATIO, LEAST_PERIOD_NS), MOST_PERIOD_NS));
    return POLL_IDLE_MS;
}

static void release(void *state)
{
    buffer_release(&((struct task_counts *)state)->before);
}

const struct polled_kind task_count_source = {sizeof(struct task_counts), true, poll_counts,
                                              .release = release};
