// Finds the wait to which a thread's loop returns, and with it the loop's period.
#pragma once

#include "host/profile/profile.h"

enum {
    THREAD_EXIT_NS = 50000000 // from a fatal signal to a thread's end, at most
};

// One return to a wait, whether or not the thread blocked.
struct wait {
    int64_t begin_ns, end_ns;
    int64_t due_ns; // when it should have ended
    int64_t run_ns; // when the thread then got a CPU, or -1 if that is unknown
    uint32_t stack; // 0 where it found its timer due and went on
    uint32_t object;
    uint32_t waker; // plus 1
    bool is_forced; // uninterruptible
    bool has_timer; // from which `due_ns` is known
    bool is_open;   // when sampling ended
};

struct regular_wait {
    GArray *waits;     // in order
    int64_t period_ns; // 0 unless it is steady
    uint32_t stack;
    bool has_timer;
};

// Puts two struct wait in order of time.
int regular_wait_compare(const void *a, const void *b);

// `waits` are one thread's, in order. Fails if it has no loop.
bool regular_wait_find(const struct profile *profile, uint32_t thread, const GArray *waits,
                       struct regular_wait *found);

// The usual step between some rising times, or 0 unless most steps are near it.
int64_t regular_wait_period_ns(const GArray *times);

// Whether a label is that of a sync object of this kind, such as "Sleep".
bool sync_object_is(const struct profile *profile, uint32_t label, const char *kind);
bool sync_object_is_lock(const struct profile *profile, uint32_t label);
