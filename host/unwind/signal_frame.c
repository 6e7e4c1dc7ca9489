#include "host/unwind/signal_frame.h"

#include "host/unwind/guess/landmark.h"

// Reads a register from the signal frame at `frame_addr`.
static bool load_saved(struct frame_state *state, uint64_t frame_addr, unsigned reg,
                       uint64_t *value)
{
    const struct arch *arch = state->arch;
    for (unsigned i = 0; i < arch->register_count; i++)
        if (arch->registers[i].dwarf == reg)
            return state_load(state, frame_addr + arch->registers[i].context_offset, value);
    return false;
}

// The kernel puts a frame record right below the interrupted SP, and points FP at it.
void signal_frame_undo_entry(struct walk *walk)
{
    struct frame_state *state = &walk->state;
    const struct arch *arch = state->arch;
    uint64_t sp = walk->floor_addr, link, fp, saved_link, saved_sp, recorded_link, pc;
    if (!state_get(state, arch->link, &link) || !state_get(state, arch->fp, &fp) ||
        !load_saved(state, sp, arch->link, &saved_link) || saved_link != link ||
        !load_saved(state, sp, arch->sp, &saved_sp) || saved_sp - fp != 2 * arch->word_size ||
        !state_load(state, fp + arch->word_size, &recorded_link) || recorded_link != link ||
        fp < sp + arch->min_signal_frame_bytes)
        return;
    struct rule rule = {0};
    landmark_make_signal_rule(arch, &rule);
    if (rule_run(&rule, state, &pc)) {
        state_set(state, arch->pc, pc);
        walk->floor_addr = saved_sp;
    }
}

// Whether SP still points at the signal frame, while the kernel is restoring registers from it.
static bool is_still_on_frame(struct walk *walk)
{
    struct frame_state *state = &walk->state;
    const struct arch *arch = state->arch;
    uint64_t value;
    // The handler returned here through the link register, which is restored before SP. On
    // 32-bit ARM it may have popped the PC instead.
    if (!arch->quirks && state_get(state, arch->link, &value))
        return (value & walk->process->code_addr_mask) + walk->rule->restoring_offset ==
               walk->frame.runtime_addr;
    return state_load(state, walk->floor_addr + walk->rule->cfa.offset, &value) &&
           value >= walk->floor_addr + arch->min_signal_frame_bytes &&
           value - walk->floor_addr < SNAPSHOT_MAX_STACK_BYTES;
}

bool signal_frame_step(struct walk *walk, uint64_t *pc)
{
    struct frame_state *state = &walk->state;
    if (walk->rule->restoring_offset && !is_still_on_frame(walk))
        return false;
    if (rule_run(walk->rule, state, pc))
        return true;
    if (!rule_return_addr(walk->rule, state, pc))
        return false;
    state->known = 0;
    return true;
}
