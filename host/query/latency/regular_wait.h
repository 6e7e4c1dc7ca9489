// Finds the wait to which a thread's loop returns, and with it the loop's period.
#pragma once

#include "host/query/latency/wait.h"

enum {
    THREAD_EXIT_NS = 50000000 // from a fatal signal to a thread's end, at most
};

struct regular_wait {
    GArray *waits;     // in order
    int64_t period_ns; // 0 unless it is steady
    uint32_t stack;
    bool has_timer;
};

// `waits` are one thread's, in order. Fails if it has no loop.
bool regular_wait_find(const struct profile *profile, uint32_t thread, const GArray *waits,
                       struct regular_wait *found);
