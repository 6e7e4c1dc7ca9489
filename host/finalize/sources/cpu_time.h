// Reconciles the samples of CPU time with what the kernel counted. What a hypervisor took is taken
// out of them, and what no sample stands for is added as [unsampled], where it was used.
#pragma once

#include "host/finalize/tables/context.h"

struct cpu_time;

// `context` is borrowed. Polled samples say how a thread's time divides, and little of its sum.
struct cpu_time *cpu_time_new(const struct finalize_context *context, bool is_polled);
void cpu_time_free(struct cpu_time *time);

// Takes a CPU_TIME event, which follows the samples of its stretch.
void cpu_time_take_count(struct cpu_time *time, const Pb__Event *event);

// Takes a thread's sample that may also stand for `late_ns`, during which its interrupt was
// delayed. That may be time that a hypervisor took, so such a sample waits for the end.
void cpu_time_take_sample(struct cpu_time *time, const struct thread *thread,
                          const struct sample_row *sample, uint64_t late_ns);

// A polled thread was running, and no sample could be had.
void cpu_time_take_miss(struct cpu_time *time, const struct thread *thread);

// On how many CPUs there were samples. Some may have come online during the run.
uint32_t cpu_time_cpu_count(const struct cpu_time *time);

// What is known of the run as a whole.
struct cpu_time_totals {
    uint64_t rusage_ns;   // of all threads, or 0
    uint64_t stolen_ns;   // from the whole machine
    uint64_t capacity_ns; // of all its CPUs while they were sampled, or 0 if unknown
    uint64_t begin_ns, end_ns;
};

// The CPU time of a run that has no samples of it.
uint64_t cpu_time_counted_ns(const struct cpu_time *time, uint64_t rusage_ns);

// Adds the waiting samples and [unsampled], and sets each thread's scale. Returns the time that
// was left out as stolen.
uint64_t cpu_time_settle(struct cpu_time *time, const struct cpu_time_totals *totals);
