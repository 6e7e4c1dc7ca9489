// A thread's time on a CPU, which is reported in stretches so that the host knows when it was used.
#pragma once

#include "agent/record/batch.h"

// All zeros is a thread that has used none.
struct cpu_time {
    uint64_t total_ns;
    uint64_t untold_ns, begin_ns, end_ns; // the present stretch
    // The scheduler's own count plus 1, or 0 if unknown: when the stretch began, and lately.
    uint64_t scheduler_then_ns, scheduler_now_ns;
};

// Adds `cpu_ns` that were used between the two times.
void cpu_time_charge(struct cpu_time *time, uint64_t cpu_ns, uint64_t begin_ns, uint64_t end_ns);

// Whether the stretch is large or old enough to be worth an event, or must end with the reading of
// the scheduler's count.
bool cpu_time_is_due(const struct cpu_time *time, uint64_t now_ns);

// Reports the stretch, if there is one, and begins the next.
void cpu_time_tell(struct cpu_time *time, uint32_t tid, struct batch *batch);
