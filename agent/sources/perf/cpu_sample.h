// What the sampling clock and its backup do alike with a sample.
#pragma once

#include "agent/sources/perf/source.h"
#include "proto/clock.h"

// For so long after the kernel has suspended a clock, its samples do not count.
#define THROTTLED_NS (60 * NS_PER_MS)

// The thread whose CPU time it is, or NULL if that is nobody's who is profiled. What an interrupt
// does on an idle CPU belongs to a thread of its own.
struct thread *cpu_sample_thread(const struct perf_source *source, struct ring_record *record,
                                 enum thread_claim claim);

// Records it as standing for `period_ns`, and for `overruns` times that more.
void cpu_sample_record(const struct perf_source *source, struct thread *thread,
                       struct ring_record *record, uint64_t period_ns, uint32_t overruns);

// How many periods a sample stands for beyond its own, because it came late. See occupancy_sample.
uint32_t cpu_sample_overruns(const struct perf_context *context, const struct thread *thread,
                             const struct ring_record *record, uint64_t period_ns,
                             uint64_t excused_ns);
