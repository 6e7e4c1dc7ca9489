// Deals a thread's readings out to its samples, so that each reading stands for the same CPU time.
// Giving a sample the nearest reading would not: in a thread that works in bursts, the gaps around
// a reading depend on where in the burst it was taken.
#pragma once

#include "agent/sources/side/reader.h"

enum {
    SIDE_QUEUE_READINGS = 4 // more would be fairer still, and charge time to later moments
};

// All zeros is empty.
struct side_queue {
    unsigned count;
    int64_t credits_ns[SIDE_QUEUE_READINGS + 1];
    struct side_reading readings[SIDE_QUEUE_READINGS + 1]; // the oldest first
    uint64_t overdrawn_ns;                                 // since the last was added
};

void side_queue_add(struct side_queue *queue, const struct side_reading *reading,
                    uint64_t credit_ns);

// The reading for a sample of that weight. The newest stands in for missing ones, up to `reach_ns`.
// Beyond that, the result is NULL.
const struct side_reading *side_queue_take(struct side_queue *queue, uint64_t weight_ns,
                                           uint64_t reach_ns);

// All zeros if there is none.
const struct side_reading *side_queue_newest(const struct side_queue *queue);
