// Turns a snapshot of registers and stack into a call stack, without frame pointers.
#pragma once

#include "host/base/autoptr.h"
#include "host/unwind/rules/registers.h"

// Caches unwind rules by binary, so it must not outlive them. Belongs to one thread at a time.
struct unwinder;

struct unwinder *unwinder_new(void);
void unwinder_free(struct unwinder *unwinder);
DEFINE_OWNED(unwinder)

void unwinder_walk(struct unwinder *unwinder, const struct unwind_process *process,
                   const struct snapshot *snapshot, struct unwind_stack *stack);

// For frames that someone else has found: the PC, then the return addresses. The stack is whole if
// all of them lie in code.
void unwind_follow_chain(const struct unwind_process *process, const uint64_t *addrs,
                         uint32_t count, struct unwind_stack *stack);

// For a thread that has crashed at an address with no code. Its stack begins at the caller.
void unwinder_walk_from_wild_call(struct unwinder *unwinder, const struct unwind_process *process,
                                  const struct snapshot *snapshot, struct unwind_stack *stack);
