// The kernel's copy of a stack ends at a page that it would have to fault in. That is one that was
// never touched, or, on a CPU that does not mark pages as used, one that a child has not used since
// the fork.
#pragma once

#include "agent/record/tasks.h"

// Takes a sample of a thread whose copy ended `missing_bytes` early. The rest is
// read once, which maps the first kind of page. If later copies of a main stack still end there,
// nothing can have changed that page, so they are completed: `*stack` is replaced, and valid until
// the next call.
void stack_gaps_fill(struct thread *thread, const struct sample *sample, struct cursor *stack,
                     size_t missing_bytes, struct batch *batch);

// For a copy that has reached the root, so that what was read may have changed since.
static inline void stack_gaps_forget(struct thread *thread)
{
    if (thread->id.pid == thread->id.tid)
        thread->gap.addr = 0;
}
