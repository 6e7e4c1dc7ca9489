// Follows which sampled thread is on a CPU, from the kernel's records of context switches. That
// gives each thread's CPU time, sampled or not, and the periods that the sampling clock skipped.
#pragma once

#include "agent/record/tasks.h"

// One for each CPU.
struct occupancy {
    uint32_t tid;        // 0: none of ours
    uint32_t left_tid;   // the last of ours, if the CPU has been none's since
    uint64_t unknown_ns; // when it was last not known whose it was
    uint64_t charged_ns; // the thread's CPU time is counted up to here
    uint64_t paid_ns;    // and samples stand for it up to here
    uint64_t busy_ns;    // so far, with any of ours
    uint32_t turns;      // so far, where one of ours followed another
};

// Charges the present thread up to a time.
void occupancy_charge(struct occupancy *cpu, struct tasks *tasks, uint64_t time_ns);

// The same, and gives the CPU to `tid`, which may be 0.
void occupancy_switch(struct occupancy *cpu, struct tasks *tasks, uint32_t tid, uint64_t time_ns);

// For a time at which it is not known whose the CPU is. Nobody is charged since the last charge.
void occupancy_forget(struct occupancy *cpu, uint64_t time_ns);

// A sample shows who has the CPU, where no switch has: the thread already ran when sampling began.
void occupancy_notice(struct occupancy *cpu, struct tasks *tasks, uint32_t tid, uint64_t time_ns);

// Returns how many periods a sample stands for beyond its own. The clock's interrupt comes late
// while interrupts are off or a hypervisor holds the CPU, and the kernel then takes one sample for
// all that were due. `excused_ns` of the gap have another cause.
uint32_t occupancy_sample(struct occupancy *cpu, uint64_t time_ns, uint64_t period_ns,
                          uint64_t excused_ns);

// Samples are missing up to now for another reason, which is counted elsewhere.
void occupancy_excuse(struct occupancy *cpu, uint64_t time_ns);
