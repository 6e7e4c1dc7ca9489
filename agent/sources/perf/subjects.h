// Opens the perf sampler's sources on what is to be sampled: a launched application, running
// processes, or everything.
#pragma once

#include "agent/sources/perf/source.h"

struct perf_sampler {
    struct sampler base;
    struct perf_context context;
    struct perf_source *sources[MAX_SOURCES];
    unsigned source_count;
    struct probes *probes;
    bool awaits_names; // by looking in /proc, since it may not watch the whole machine
    char online_cpus[256];
    uint64_t rescan_ns;
    // See copy_guard.h.
    struct device_watch devices;
    bool is_halted;         // the sources that copy stacks are off until the next review
    bool has_opened_device; // or closed one, since the last review
    unsigned open_devices;  // that were opened lately, and not closed again
    uint64_t subjects_due_ns, strangers_due_ns; // when each must be looked at again, or 0
    uint64_t reopened_ns;
};

#define EACH_SOURCE(source, sampler)                                                               \
    for (struct perf_source * (source), *const *at_ = (sampler)->sources;                          \
         at_ < (sampler)->sources + (sampler)->source_count && ((source) = *at_); at_++)

// By cycles where those are asked for or needed, and otherwise by the clock.
bool perf_open_best(struct perf_sampler *sampler, const struct sampler_setup *setup,
                    struct problem *problem);

// Closes all sources, and makes new ones without events.
void perf_prepare_sources(struct perf_sampler *sampler, enum perf_subject subject);

// For one thread, or for all with -1. Fails with errno. `only_reopening` leaves out the sources
// that still have their events.
bool perf_open_sources(struct perf_sampler *sampler, int tid, bool only_reopening);

// With `only_copying`, those that a pause has switched off stay so.
void perf_switch_sources(struct perf_sampler *sampler, bool on, bool only_copying);

// For each thread of a process.
bool perf_attach(struct perf_sampler *sampler, uint32_t pid, struct problem *problem);

// Before events are opened on each known thread: finds those that were forgotten and have slept
// since.
void perf_recall_tasks(struct perf_sampler *sampler);

void perf_close_sources(struct perf_sampler *sampler);
