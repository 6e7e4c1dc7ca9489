// Joins the frames that the agent has read beside the samples, those of Python and those of a
// goroutine whose thread is on its system stack, to the samples' own. agent/sources/side/source.c
// says when a sample matches them.
#pragma once

#include "host/finalize/sources/source.h"
#include "host/unwind/unwind.h"

struct side_stacks;

// Both are borrowed.
struct side_stacks *side_stacks_new(const struct finalize_context *context,
                                    struct unwinder *unwinder);
void side_stacks_free(struct side_stacks *side);

void side_stacks_take_record(struct side_stacks *side, const struct trace_record *record,
                             const struct unwind_process *process);

// For each sample, in order. Returns the stack that it is to have, or 0 for its own. A call
// from Go into C stays whole only if it gets its callers.
uint32_t side_stacks_join(struct side_stacks *side, const struct sample *sample,
                          const struct unwind_process *process, struct unwind_stack *user);
