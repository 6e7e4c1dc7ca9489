#include "agent/sources/affinity.h"

#include <limits.h>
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
    const unsigned long *words = (const void *)&allowed;
    for (unsigned cpu = 0; cpu < 64 * TRACE_MAX_VALUES; cpu += LONG_BIT) {
        uint64_t word = words[cpu / LONG_BIT];
        record.count = word ? cpu / 64 + 1 : record.count;
        record.values[cpu / 64] |= word << cpu % 64;
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + word;
    }
    if (hash != notes->affinity_hash)
        recorder_trace(recorder, &record);
    notes->affinity_hash = hash;
}
