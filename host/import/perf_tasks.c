#include "host/import/perf_tasks.h"

enum {
    MISC_ALREADY_RAN = 1 << 13 // on a FORK that perf made up
};

struct perf_tasks {
    struct batcher *batcher;
    GHashTable *spaces; // by pid
    GHashTable *pids;   // by tid
};

static void free_space(void *space)
{
    address_space_release(space);
    g_free(space);
}

struct perf_tasks *perf_tasks_new(struct batcher *batcher)
{
    struct perf_tasks *tasks = g_new0(struct perf_tasks, 1);
    tasks->batcher = batcher;
    tasks->spaces = g_hash_table_new_full(NULL, NULL, NULL, free_space);
    tasks->pids = g_hash_table_new(NULL, NULL);
    return tasks;
}

void perf_tasks_free(struct perf_tasks *tasks)
{
    if (!tasks)
        return;
    g_hash_table_unref(tasks->spaces);
    g_hash_table_unref(tasks->pids);
    g_free(tasks);
}

static struct address_space *space_of(const struct perf_tasks *tasks, uint32_t pid)
{
    return g_hash_table_lookup(tasks->spaces, GUINT_TO_POINTER(pid));
}

static void start_space(struct perf_tasks *tasks, uint32_t pid, const struct address_space *from)
{
    struct address_space *space = g_new0(struct address_space, 1);
    if (from)
        address_space_copy(space, from);
    g_hash_table_insert(tasks->spaces, GUINT_TO_POINTER(pid), space);
}

static void set_pid(struct perf_tasks *tasks, uint32_t tid, uint32_t pid)
{
    g_hash_table_insert(tasks->pids, GUINT_TO_POINTER(tid), GUINT_TO_POINTER(pid));
}

// Returns whether the thread was new.
static bool introduce(struct perf_tasks *tasks, uint32_t pid, uint32_t tid, const char *name)
{
    Pb__Event event = {
        .kind = PB__EVENT__KIND__PROCESS, .pid = pid, .tid = tid, .name = (char *)name};
    if (!space_of(tasks, pid)) {
        start_space(tasks, pid, NULL);
        batcher_add_event(tasks->batcher, event);
    }
    void *known;
    if (g_hash_table_lookup_extended(tasks->pids, GUINT_TO_POINTER(tid), NULL, &known) &&
        GPOINTER_TO_UINT(known) == pid)
        return false;
    set_pid(tasks, tid, pid);
    event.kind = PB__EVENT__KIND__THREAD;
    batcher_add_event(tasks->batcher, event);
    return true;
}

static void take_name(struct perf_tasks *tasks, Pb__Event event, bool is_exec)
{
    event.kind = is_exec ? PB__EVENT__KIND__EXEC : PB__EVENT__KIND__NAME;
    if (is_exec) {
        start_space(tasks, event.pid, NULL);
        set_pid(tasks, event.tid, event.pid);
    }
    if (is_exec || !introduce(tasks, event.pid, event.tid, event.name))
        batcher_add_event(tasks->batcher, event);
}

bool perf_tasks_take(struct perf_tasks *tasks, const struct perf_record *record, uint64_t time_ns)
{
    struct perf_change change;
    if (!perf_record_change(record, &change))
        return false;
    Pb__Event event = {.kind = PB__EVENT__KIND__EXIT,
                       .time_ns = time_ns,
                       .pid = change.pid,
                       .tid = change.tid,
                       .name = (char *)change.name,
                       .parent_pid = change.parent_pid,
                       .parent_tid = change.parent_tid};
    if (record->type == PERF_RECORD_COMM) {
        take_name(tasks, event, record->misc & PERF_RECORD_MISC_COMM_EXEC);
        return true;
    }
    if (record->type == PERF_RECORD_FORK) {
        if (record->misc & MISC_ALREADY_RAN)
            return true;
        event.kind = PB__EVENT__KIND__FORK;
        if (event.pid != event.parent_pid)
            start_space(tasks, event.pid, space_of(tasks, event.parent_pid));
        set_pid(tasks, event.tid, event.pid);
    }
    batcher_add_event(tasks->batcher, event);
    return true;
}

void perf_tasks_map(struct perf_tasks *tasks, const struct perf_mapping *mapping, uint64_t time_ns)
{
    const struct mapping *range = &mapping->range;
    introduce(tasks, mapping->pid, mapping->tid, "");
    address_space_map(space_of(tasks, mapping->pid), range);
    batcher_add_event(tasks->batcher, (Pb__Event){.kind = PB__EVENT__KIND__MAP,
                                                  .time_ns = time_ns,
                                                  .pid = mapping->pid,
                                                  .runtime_addr = range->runtime_addr,
                                                  .size_bytes = range->size_bytes,
                                                  .file_offset = range->file_offset,
                                                  .file = range->file});
}

const struct address_space *perf_tasks_code(struct perf_tasks *tasks, uint32_t pid, uint32_t tid)
{
    introduce(tasks, pid, tid, pid ? "" : "swapper");
    return space_of(tasks, pid);
}
