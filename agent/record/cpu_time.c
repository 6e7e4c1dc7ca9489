#include "agent/record/cpu_time.h"

#include "proto/clock.h"

#define LARGE_NS (40 * NS_PER_MS)
#define QUIET_NS (250 * NS_PER_MS)
#define OLD_NS (2 * NS_PER_S)

void cpu_time_charge(struct cpu_time *time, uint64_t cpu_ns, uint64_t begin_ns, uint64_t end_ns)
{
    if (!time->untold_ns)
        time->begin_ns = begin_ns;
    time->end_ns = end_ns;
    time->untold_ns += cpu_ns;
    time->total_ns += cpu_ns;
}

bool cpu_time_is_due(const struct cpu_time *time, uint64_t now_ns)
{
    return time->untold_ns >= LARGE_NS || time->scheduler_now_ns ||
           (time->untold_ns >= NS_PER_MS &&
            (now_ns > time->end_ns + QUIET_NS || now_ns > time->begin_ns + OLD_NS));
}

void cpu_time_tell(struct cpu_time *time, uint32_t tid, struct batch *batch)
{
    if (!time->untold_ns)
        return;
    Pb__Event event = PB__EVENT__INIT;
    event.kind = PB__EVENT__KIND__CPU_TIME;
    event.tid = tid;
    event.cpu_ns = time->untold_ns;
    event.time_ns = time->end_ns;
    event.span_ns = time->end_ns > time->begin_ns ? time->end_ns - time->begin_ns : 0;
    if (time->scheduler_then_ns && time->scheduler_now_ns >= time->scheduler_then_ns)
        event.scheduler_ns = time->scheduler_now_ns - time->scheduler_then_ns + 1;
    batch_add_event(batch, &event);
    time->scheduler_then_ns = time->scheduler_now_ns;
    time->untold_ns = time->scheduler_now_ns = 0;
}
