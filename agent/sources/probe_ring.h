// Reads one probe's shared memory, which the application can overwrite at any moment.
#pragma once

#include "agent/probe/shared.h"
#include "agent/record/recorder.h"

struct probe_ring {
    struct probe_shared *shared;
    uint32_t id, pid;
    uint32_t size_bytes, tail;
    uint64_t told_sum; // of its totals
    unsigned control;  // the value of its last TRACE_CONTROL, plus 1
    bool is_ignored, has_ended;
    bool is_stuck; // the next record cannot be read
    uint32_t
        asker; // the thread that last sent a TRACE_CONTROL, and wants to know if it is confined
};

// `size_bytes` must be set. The descriptor stays the caller's.
bool probe_ring_map(struct probe_ring *ring, int fd);

// Also switches the probe off.
void probe_ring_unmap(struct probe_ring *ring);

// Records what was written up to a time. Returns the time of the next record, or UINT64_MAX.
uint64_t probe_ring_drain(struct probe_ring *ring, struct recorder *recorder, uint64_t until_ns);

// Gives the room of what was drained back.
void probe_ring_release(struct probe_ring *ring);

// Records the totals if they have changed.
void probe_ring_report(struct probe_ring *ring, struct recorder *recorder, bool is_final);
