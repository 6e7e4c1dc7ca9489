// The rings that a sampler's events write to, and their merging into one ordered stream. Each CPU
// has a ring for each source, so that a flood from one cannot cost what another has written.
//
// The rings belong to idle events on the agent itself, so they outlive every sampled task.
#pragma once

#include "agent/os/problem.h"
#include "agent/os/system.h"
#include "agent/sources/source.h"
#include "proto/cursor.h"

enum {
    // For samples with stacks. A ring is charged the whole copy, however little of it is live.
    PERF_RING_BYTES = 4 << 20,
    PERF_MIN_SAMPLES_IN_RING = 32,
};

struct perf_ring_plan {
    size_t stack_bytes; // for each ring whose `bytes` is 0
    size_t bytes[MAX_SOURCES];
    unsigned source_count, agents_sharing;
};

struct perf_rings;

// Settles for what the memory and the limit on locked memory allow.
struct perf_rings *perf_rings_new(const struct perf_ring_plan *plan, struct problem *problem);
void perf_rings_free(struct perf_rings *rings);

size_t perf_rings_bytes(const struct perf_rings *rings, unsigned source);

// The numbers, as ints, of the CPUs that have rings.
const struct buffer *perf_rings_cpus(const struct perf_rings *rings);

// Sends an event's output to a source's ring. Fails with errno.
bool perf_rings_connect(const struct perf_rings *rings, unsigned source, int cpu, int fd);

void perf_rings_watch(const struct perf_rings *rings, struct poll_set *set);

struct perf_ring_reader {
    void (*take)(void *context, unsigned source, int cpu, uint64_t time_ns, struct cursor bytes);
    void (*take_damage)(void *context, unsigned source, int cpu, size_t size_bytes);
    void *context;
};

// Reads the records up to a time that is past. Returns whether a ring had filled well beyond the
// mark at which it wakes the agent.
bool perf_rings_drain(struct perf_rings *rings, uint64_t until_ns,
                      const struct perf_ring_reader *reader);

// Whether a ring had no room for a record at the point that the draining has reached. The kernel
// says so only once the next one fits, so until then this may be true although none was lost.
bool perf_rings_is_losing(const struct perf_rings *rings, unsigned source, int cpu,
                          size_t record_bytes);
