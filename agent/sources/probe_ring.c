#include "agent/sources/probe_ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/os/system.h"

bool probe_ring_map(struct probe_ring *ring, int fd)
{
    size_t size_bytes = PROBE_SHARED_BYTES(ring->size_bytes);
    // If it could shrink, reading it could raise SIGBUS.
    int seals = fcntl(fd, F_GET_SEALS);
    return seals > 0 && seals & F_SEAL_SHRINK && lseek(fd, 0, SEEK_END) == (off_t)size_bytes &&
           (ring->shared = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) !=
               MAP_FAILED;
}

void probe_ring_unmap(struct probe_ring *ring)
{
    ring->shared->mode = 0;
    munmap(ring->shared, PROBE_SHARED_BYTES(ring->size_bytes));
}

struct lookup {
    struct task_id id;
    uint32_t own_tid;
};

static void match_thread(void *context, struct thread *thread)
{
    struct lookup *lookup = context;
    struct task_id id = thread->id;
    struct thread_notes *notes = &thread->notes;
    if (id.pid == lookup->id.pid &&
        (notes->own_tid = notes->own_tid ?: procfs_status(id.tid, "NSpid")) == lookup->own_tid)
        lookup->id = id;
}

// A thread of another PID namespace that ended before it could be looked up passes for the first.
static uint32_t find_thread(const struct probe_ring *ring, struct tasks *tasks, uint32_t own_tid)
{
    struct lookup lookup = {{ring->pid, ring->pid}, own_tid};
    if (ring->shared->own_pid == ring->pid)
        lookup.id.tid = own_tid;
    else if (ring->shared->own_pid != own_tid)
        tasks_each(tasks, match_thread, &lookup);
    tasks_discover(tasks, lookup.id);
    return lookup.id.tid;
}

static void forward(struct probe_ring *ring, struct recorder *recorder,
                    const struct probe_record *record, const void *payload)
{
    if (record->kind == TRACE_CONTROL) {
        ring->asker = ring->shared->own_pid == ring->pid ? record->tid : ring->pid;
        ring->control = MAX(ring->control, 1);
        ring->control =
            record->values[0] - 1 <= PB__CONTROL__HALT ? record->values[0] + 1 : ring->control;
        return;
    }
    struct trace_record trace = {TRACE_STACK,
                                 find_thread(ring, recorder_tasks(recorder), record->tid),
                                 record->time_ns, 2, .values = {STACK_OF_PROBE, record->pc}};
    if (record->word_size) {
        recorder_bare_stack(recorder, &trace, ring->pid, record->time_ns, record->sp,
                            record->word_size == 8 ? 8 : 4, payload, record->payload_bytes);
    } else {
        trace.text = payload;
        trace.text_bytes = record->payload_bytes & 0xff;
    }
    trace.kind = record->kind;
    trace.count = MIN(record->count, PROBE_MAX_VALUES) + 1;
    trace.values[0] = ring->id;
    for (unsigned i = 1; i < trace.count; i++)
        trace.values[i] = record->values[i - 1];
    recorder_trace(recorder, &trace);
}

uint64_t probe_ring_drain(struct probe_ring *ring, struct recorder *recorder, uint64_t until_ns)
{
    while (ring->tail != ring->shared->head && ring->tail - ring->shared->tail < ring->size_bytes) {
        const struct probe_record *place =
            (void *)(ring->shared->ring + (ring->tail & (ring->size_bytes - 1)));
        bool is_sealed = *(const volatile uint32_t *)&place->seal == PROBE_SEAL(ring->tail);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        struct probe_record record = *place;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        // One that a dead thread left unfinished can be passed.
        ring->is_stuck = (!is_sealed && !ring->has_ended) || record.size_bytes % 8 ||
                         record.size_bytes - sizeof record > PROBE_MAX_PAYLOAD_BYTES;
        if (ring->is_stuck)
            break;
        // A process in a time namespace has a clock of its own, and a confined one may have none.
        if (record.time_ns > until_ns && record.time_ns > system_now_ns())
            record.time_ns = until_ns;
        if (is_sealed && record.time_ns > until_ns)
            return record.time_ns;
        if (is_sealed && !ring->is_ignored && record.kind >= TRACE_PROBE &&
            record.kind <= TRACE_LAST_OF_PROBE && record.payload_bytes <= PROBE_MAX_PAYLOAD_BYTES)
            forward(ring, recorder, &record, place + 1);
        ring->tail += record.size_bytes;
    }
    return UINT64_MAX;
}

void probe_ring_release(struct probe_ring *ring)
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
    ring->shared->tail = ring->tail;
}

void probe_ring_report(struct probe_ring *ring, struct recorder *recorder, bool is_final)
{
    const struct probe_shared *shared = ring->shared;
    struct trace_record record = {TRACE_TOTALS, ring->pid, system_now_ns(), 7,
                                  .values = {ring->id, 0, 0, 0, shared->peak_bytes,
                                             shared->has_peaked | (is_final ? HEAP_IS_FINAL : 0),
                                             shared->drops}};
    for (uint32_t i = 0; i < shared->thread_count && i < PROBE_MAX_THREADS; i++) {
        record.values[1] += shared->totals[i].allocated_bytes;
        record.values[2] += shared->totals[i].freed_bytes;
        record.values[3] += shared->totals[i].allocations;
    }
    uint64_t sum = record.values[1] + record.values[2] + record.values[6];
    if (!ring->is_ignored && (sum != ring->told_sum || is_final))
        recorder_trace(recorder, &record);
    ring->told_sum = sum;
}
