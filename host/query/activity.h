// When things happened in a profile: the run, its pauses and marks, and who was busy.
#pragma once

#include "host/profile/spans.h"
#include "host/query/query.h"

// The selected time in which an application ran or, where none was launched, a target was sampled.
int64_t activity_elapsed_ns(const struct query *query);

// The part of that in which no target was being sampled.
int64_t activity_paused_ns(const struct query *query);

// The elapsed time less the paused.
int64_t activity_unpaused_ns(const struct query *query);

// NAN where nothing was sampled.
struct cpu_use {
    double busy_cpus, percent;
};

// Some CPU time against what the selected CPUs of the selected threads' machines could have given
// in the selected time, while they were sampled.
struct cpu_use activity_cpu_use(const struct query *query, double cpu_ns);

// The times of `command mark`, as rising int64_t.
GArray *activity_marks(const struct profile *profile);

// The selected CPU time, which is the kernel's own count where none was sampled. NAN if unknown.
double activity_cpu_ns(const struct query *query);

// A time for which a thread is taken to have run with one stack.
struct stretch {
    struct span span;
    uint32_t thread, stack;
};

// One for each selected sample of CPU time, by thread and then by time, and as long as its weight.
// NULL if the profile has no CPU time.
GArray *activity_stretches(const struct query *query);

// The sampled time of an offload run, by which side had any CPU in use.
struct offload_times {
    int64_t host_ns, target_ns, both_ns, neither_ns;
};

// Fails unless the profile has both sides of an offload run. It follows only the selected time,
// since a side that is filtered out is not idle.
bool activity_offload(const struct query *query, struct offload_times *times);

// The time in which at least one of a metric's spans went on.
int64_t activity_covered_ns(const struct query *query, const char *metric);
