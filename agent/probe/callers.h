// Tells the call stacks that open OpenMP regions apart without unwinding, so that each need be sent
// only now and then. Two are the same if the same addresses of code lie at the same places in them.
// For one thread at a time.
#pragma once

#include "agent/probe/link.h"

struct callers {
    uintptr_t key; // 0: they are unknown
    bool needs_stack;
};

// `stack_addr` is in the calling thread's stack, which is looked at from there up.
struct callers callers_identify(const struct link *link, uintptr_t code_addr, uintptr_t stack_addr);

// For a child of fork.
void callers_forget(void);
