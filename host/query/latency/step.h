// One step of a critical path: a stretch of time, and what a thread's progress depended on then.
#pragma once

#include "host/profile/profile.h"

#define NO_THREAD UINT32_MAX

enum step_state {
    STEP_UNKNOWN, // nothing was recorded
    STEP_RUNNING,
    STEP_FAULTING,   // running, in a page fault
    STEP_SLOWED,     // the share of running that a lowered frequency added
    STEP_STOLEN,     // running as far as the kernel knew, but a hypervisor had the CPU
    STEP_PREEMPTING, // the thread had the CPU for which the delayed one was ready
    STEP_READY,      // and no other thread is known to have had the CPU
    STEP_THROTTLED,
    STEP_INTERRUPT,
    STEP_LATE_TIMER,
    STEP_WAITING, // for no thread that is known
    STEP_DEVICE,
    STEP_PAGING, // waiting in a page fault
    STEP_STATES,
};

struct step {
    int64_t begin_ns, end_ns;
    enum step_state state;
    uint32_t thread, stack; // that did it; they may be NO_THREAD and 0
    const char *name;       // of an interrupt, an idle state or a limit; or NULL
    int64_t exit_ns;        // what that idle state takes to leave
    uint32_t cpu;           // plus 1
    uint8_t priority;
    // The thread on the path, and where it last left its CPU.
    uint32_t delayed, delayed_stack;
    uint32_t object; // that the one before it on the path, or else itself, waited on
    // The first wait on the way to it: its object, the thread that ended it, and where that in turn
    // waited. They are 0 or NO_THREAD on the cycle's own thread.
    uint32_t first_object, first_waker, first_waker_stack;
    uint8_t first_priority; // of the cycle's own thread
    uint8_t depth;
};

// In all but their times and stacks.
static inline bool step_is_like(const struct step *a, const struct step *b)
{
    return a->state == b->state && a->thread == b->thread && a->name == b->name &&
           a->cpu == b->cpu && a->delayed == b->delayed && a->object == b->object &&
           a->first_object == b->first_object && a->first_waker == b->first_waker;
}

static inline const char *step_state_name(enum step_state state)
{
    static const char *const names[STEP_STATES] = {
        "unknown",   "running",   "page-fault", "slowed",  "stolen", "preempting", "ready",
        "throttled", "interrupt", "late-timer", "waiting", "io",     "page-fault"};
    return names[state];
}
