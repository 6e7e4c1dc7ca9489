#include "agent/sources/affinity.h"

#include <sched.h>

#include "agent/os/system.h"

void affinity_follow(struct recorder *recorder, struct thread *thread, uint64_t time_ns)
{
    struct thread_notes *notes = &thread->notes;
    cpu_set_t allowed;
    if (notes->affinity_ns > time_ns)
        return;
    notes->affinity_ns = system_now_ns();
    if (sched_getaffinity(thread->id.tid, sizeof allowed, &allowed) != 0)
        return;
    struct trace_record record = {TRACE_AFFINITY, thread->id.tid,
                                  .time_ns = time_ns ?: notes->affinity_ns};
    uint64_t hash = 0;
    for (unsigned cpu = 0, left = CPU_COUNT(&allowed); left && cpu < 64 * TRACE_MAX_VALUES; cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            record.count = cpu / 64 + 1;
            record.values[cpu / 64] |= UINT64_C(1) << cpu % 64;
            hash = hash * 521 + cpu + 1;
            left--;
        }
    if (hash != notes->affinity_hash)
        recorder_trace(recorder, &record);
    notes->affinity_hash = hash;
}
