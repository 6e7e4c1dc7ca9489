// A stack whose copy ended at a page that a forked child has never used, and which the agent has
// completed with what it read earlier.
#pragma once

#include "host/base/pair_map.h"
#include "host/unwind/unwind.h"
#include "proto/trace.h"

// All zeros at first. The owner releases `calls`, and clears `offset` after each sample.
struct stack_gap {
    uint64_t offset;       // of that page, above SP; 0 if the stack has no gap
    uint64_t copied_bytes; // at the time of the sample
    struct pair_map calls;
};

// Takes a TRACE_STACK_GAP.
void stack_gap_take(struct stack_gap *gap, const struct trace_record *record);

// Like unwinder_walk, but stops where what was read earlier may have changed.
void stack_gap_walk(struct stack_gap *gap, struct unwinder *unwinder,
                    const struct unwind_process *process, const struct snapshot *snapshot,
                    struct unwind_stack *stack);
