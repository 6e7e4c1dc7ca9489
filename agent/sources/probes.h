// The agent's side of the probes in the application's processes. What they share is input.
// Every function accepts NULL for a run without probes.
#pragma once

#include "agent/os/system.h"
#include "agent/record/recorder.h"

struct probes;

// NULL if none are wanted or they cannot be served. The arguments are borrowed.
struct probes *probes_new(struct recorder *recorder, const Pb__Start *start);
void probes_free(struct probes *probes);

// What PROBE_VARIABLE must hold.
const char *probes_setting(const struct probes *probes);

// Says which process was launched.
void probes_begin(struct probes *probes, uint32_t app_pid);

void probes_watch(const struct probes *probes, struct poll_set *set);

// Takes in new probes and makes what they have written visible. Then probes_drain records it up
// to a time, and is cheap when there is nothing.
void probes_refresh(struct probes *probes);
void probes_drain(struct probes *probes, uint64_t until_ns);

// Visits the processes that have something to drain.
void probes_each_busy(struct probes *probes,
                      void (*visit)(void *context, uint32_t pid, bool is_new), void *context);

// The last Pb__Control that the application asked for, plus 1, or 0. It waits for probes_settle.
unsigned probes_take_control(struct probes *probes);

// Records totals and resident sizes when they are due, forgets ended processes, and lets the probes
// go on. Returns how many milliseconds may pass until the next call.
int probes_settle(struct probes *probes, bool paused, bool is_last);

// The resident memory that is the probe's in a process.
struct probe_size {
    uint64_t now_bytes, at_peak_bytes; // the second is as of the heap's peak
};
struct probe_size probes_own_size(const struct probes *probes, uint32_t pid);

// Whether a process waits to have its size read.
bool probes_want_sizes(const struct probes *probes);
