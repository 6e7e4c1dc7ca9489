// For each set of CPUs that threads are confined to, the time in which the profiled threads left
// one of them free.
#pragma once

#include <glib.h>

#include "proto/trace.h"

enum {
    FREE_CPUS_ALL = 0 // the set of a thread whose affinity is unknown
};

struct free_cpus;

struct free_cpus *free_cpus_new(uint32_t cpu_count);
void free_cpus_free(struct free_cpus *cpus);

// The set that a TRACE_AFFINITY record names.
uint32_t free_cpus_set(struct free_cpus *cpus, const struct trace_record *affinity);

// A thread begins (1) or ceases (-1) to want a CPU. `cpu` is its number plus 1, or 0 if unknown.
void free_cpus_change(struct free_cpus *cpus, uint32_t cpu, int change);

void free_cpus_advance(struct free_cpus *cpus, uint64_t step_ns);

// So far.
uint64_t free_cpus_time_ns(const struct free_cpus *cpus, uint32_t set);
