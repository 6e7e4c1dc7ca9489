#include "host/finalize/stack_gap.h"

#include "host/symbols/disassembler.h"

enum {
    GAP_PAGE_BYTES = 4096
};

void stack_gap_take(struct stack_gap *gap, const struct trace_record *record)
{
    gap->offset = record->values[0];
    gap->copied_bytes = record->values[1] ? MIN(record->values[1], gap->offset) : gap->offset;
}

static unsigned walk_below(struct unwinder *unwinder, const struct unwind_process *process,
                           struct snapshot snapshot, uint64_t offset, struct unwind_stack *stack)
{
    while (snapshot.word_count &&
           snapshot.words[snapshot.word_count - 1].addr - snapshot.sp + snapshot.word_size > offset)
        snapshot.word_count--;
    unwinder_walk(unwinder, process, &snapshot, stack);
    return stack->count;
}

static bool is_only_call(struct stack_gap *gap, const struct code_place *caller,
                         const struct code_place *callee)
{
    if (!callee->binary || callee->binary != caller->binary)
        return false;
    bool added;
    uint32_t *answer = pair_map_slot(&gap->calls, (uintptr_t)callee->binary ^ callee->addr << 24,
                                     caller->addr, &added);
    if (added)
        *answer = disassembler_is_only_call(caller->binary, caller->addr + 1, callee->addr);
    return *answer;
}

// If a return address in the unchanged page is in use, its function has not returned, and so all
// its callers are as they were read. Otherwise they may be others by now.
//
// ARM's copy also leaves out a few words below that page, and that function may have gone on to
// other calls since they were read. So a return address from there counts only if no other call
// could have led to the same callee, and only if it is alone: a second one would vouch for it
// without being sure itself.
void stack_gap_walk(struct stack_gap *gap, struct unwinder *unwinder,
                    const struct unwind_process *process, const struct snapshot *snapshot,
                    struct unwind_stack *stack)
{
    if (!gap->offset) {
        unwinder_walk(unwinder, process, snapshot, stack);
        return;
    }
    unsigned sure_count = walk_below(unwinder, process, *snapshot, gap->copied_bytes, stack);
    if (stack->whole || !sure_count)
        return;
    unsigned count = walk_below(unwinder, process, *snapshot, gap->offset, stack);
    bool is_sure = count == sure_count ||
                   (count == sure_count + 1 && is_only_call(gap, &stack->frames[sure_count].place,
                                                            &stack->frames[sure_count - 1].place));
    if (is_sure &&
        walk_below(unwinder, process, *snapshot, gap->offset + GAP_PAGE_BYTES, stack) > count)
        unwinder_walk(unwinder, process, snapshot, stack);
    else
        walk_below(unwinder, process, *snapshot, gap->copied_bytes, stack);
}
