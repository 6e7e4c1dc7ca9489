// One wait of a thread, as the search for its loop sees it.
#pragma once

#include "host/profile/states.h"

// One return to a wait, whether or not the thread blocked.
struct wait {
    int64_t begin_ns, end_ns;
    int64_t due_ns; // when it should have ended
    int64_t run_ns; // when the thread then got a CPU, or -1 if that is unknown
    uint32_t stack; // 0 where it found its timer due and went on
    uint32_t object;
    uint32_t waker;  // plus 1
    bool is_forced;  // uninterruptible
    bool has_timer;  // from which `due_ns` is known
    bool is_open;    // when sampling ended
    bool is_unheard; // see wait_is_unheard
};

#define WAIT(waits, index) (&g_array_index(waits, struct wait, index))

enum {
    YIELD_NS = 50000
}; // that the kernel lets a timer be late by

// Whether it asked for next to no time, as sleep(0) does.
static inline bool wait_is_yield(const struct wait *wait)
{
    return wait->has_timer && wait->due_ns - wait->begin_ns < YIELD_NS;
}

// Puts two struct wait in order of time.
int wait_compare(const void *a, const void *b);

// Whether there is no record of its wake-up, so that it seems to last until its thread runs. Even
// with tracepoints, the kernel may leave one out and report no loss.
bool wait_is_unheard(const struct profile *profile, const struct state_row *row);

// The innermost function of a stack.
const char *wait_function_at(const struct profile *profile, uint32_t stack);

// Whether a label is that of a sync object of this kind, such as "Sleep".
bool sync_object_is(const struct profile *profile, uint32_t label, const char *kind);
bool sync_object_is_lock(const struct profile *profile, uint32_t label);
