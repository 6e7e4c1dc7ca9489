// Where only a sample of the switches has stacks, gives each other wait the stack of a similar one
// of its thread. Times stay as they were measured, and no row is dropped.
#pragma once

#include <glib.h>

#include "host/result/thread_states.h"

enum stack_origin {
    ORIGIN_NONE,    // it has no stack
    ORIGIN_SAMPLED, // at its switch, which was chosen before anything was known of the wait
    ORIGIN_POLLED,  // by looking at the blocked thread, which favours long waits
    ORIGIN_MATCHED,
};

// A time for which a thread was blocked or ready.
struct off_cpu {
    struct state_row row;
    uint32_t object, waker; // labels; 0 while it is ready
    enum stack_origin origin;
};

// `all` are the struct off_cpu of some stretch of time. Those that find a match get its stack and
// object, and ORIGIN_MATCHED.
void stack_matching_fill(GArray *all);
