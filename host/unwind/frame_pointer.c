#include "host/unwind/frame_pointer.h"

// V8's frames have unused slots, with old return addresses into its runtime. Only its built-in
// functions call JavaScript, and not the one that enters the runtime.
static bool may_have_called(const struct code_place *caller, const struct code_place *callee)
{
    const char *name = callee->is_javascript && caller->binary
                           ? binary_symbol_at(caller->binary, caller->addr)
                           : NULL;
    return !name ||
           (g_str_has_prefix(name, "Builtins_") && !g_str_has_prefix(name, "Builtins_CEntry"));
}

// Any word that points into anonymous code could be a return address, and JIT frames are full of
// them. They count only where a prologue or a frameless function has its own: on top.
static bool hides_return_address(struct walk *walk, uint64_t record_addr)
{
    const struct snapshot *snapshot = walk->state.snapshot;
    const struct arch *arch = walk->process->arch;
    uint64_t top_bytes = walk->interrupted && arch->link == REGISTER_NONE ? 2 * arch->word_size : 0;
    for (uint32_t i = state_seek(&walk->state, walk->floor_addr);
         i < snapshot->word_count && snapshot->words[i].addr < record_addr; i++) {
        struct unwind_frame frame;
        const struct rule *rule = walk_locate(walk, snapshot->words[i].value, true, &frame);
        if (rule && walk_is_plausible(&frame, rule) &&
            may_have_called(&frame.place, &walk->frame.place) &&
            (frame.place.binary || snapshot->words[i].addr - walk->floor_addr < top_bytes))
            return true;
    }
    return false;
}

// Compiled RISC-V code mostly keeps other things in FP, so there only generated code is trusted.
static bool locate_record(struct walk *walk, uint64_t *record_addr)
{
    const struct arch *arch = walk->process->arch;
    if (!state_get(&walk->state, arch->fp, record_addr))
        return false;
    *record_addr -= arch->generated_fp_bytes;
    return !arch->lacks_frame_records || (arch->generated_fp_bytes && !walk->frame.place.binary &&
                                          *record_addr % (2 * arch->word_size) == 0);
}

static bool find_record(struct walk *walk, uint64_t *record_addr, uint64_t *return_addr)
{
    const struct arch *arch = walk->process->arch;
    return locate_record(walk, record_addr) && *record_addr >= walk->floor_addr &&
           state_load(&walk->state, *record_addr + arch->word_size, return_addr) &&
           !hides_return_address(walk, *record_addr);
}

enum link_use {
    LINK_UNUSED, // it holds no return address, or the same one as the frame record
    LINK_CALLER,
    LINK_AMBIGUOUS,
};

// The link register of an interrupted function is its return address until it makes a call, and
// from then on points into the function itself.
static enum link_use judge_link(struct walk *walk, const uint64_t *recorded, uint64_t *link)
{
    struct unwind_frame frame;
    if (!walk->interrupted || !state_get(&walk->state, walk->process->arch->link, link))
        return LINK_UNUSED;
    const struct rule *rule = walk_locate(walk, *link, true, &frame);
    if (!rule || !walk_is_plausible(&frame, rule) ||
        (recorded && ((*recorded ^ *link) & walk->process->code_addr_mask) == 0))
        return LINK_UNUSED;
    return frame.place.binary != walk->frame.place.binary ? LINK_CALLER : LINK_AMBIGUOUS;
}

bool frame_pointer_step(struct walk *walk, uint64_t *return_addr)
{
    const struct arch *arch = walk->process->arch;
    struct frame_state *state = &walk->state;
    // On 32-bit ARM each compiler lays out its own record, and a callee that returns by popping the
    // PC leaves anything in the link register.
    if (arch->fp == REGISTER_NONE)
        return false;
    uint64_t record_addr, link;
    bool found = find_record(walk, &record_addr, return_addr);
    enum link_use use = judge_link(walk, found ? return_addr : NULL, &link);
    if (use == LINK_CALLER) {
        *return_addr = link;
        state->known &= arch->constant_registers | REGISTER_BIT(arch->fp);
        return true;
    }
    if (!found || use == LINK_AMBIGUOUS)
        return false;

    walk->floor_addr = record_addr + 2 * arch->word_size;
    state->known &= arch->constant_registers;
    state_set(state, arch->fp, record_addr);
    state->in_memory |= REGISTER_BIT(arch->fp);
    if (arch->record_ends_frame)
        state_set(state, arch->sp, walk->floor_addr);
    return true;
}

// Where a slot lies relative to SP, for a rule whose CFA is SP plus a constant.
static bool slot_offset(const struct walk *walk, const struct recipe *slot, int64_t *offset)
{
    *offset = slot->offset + (slot->base == REGISTER_CFA ? (int64_t)walk->rule->cfa.offset : 0);
    return slot->load && !slot->ops &&
           (slot->base == REGISTER_CFA || slot->base == walk->process->arch->sp);
}

void frame_pointer_recover_sp(struct walk *walk)
{
    const struct arch *arch = walk->process->arch;
    const struct rule *rule = walk->rule;
    int64_t return_offset;
    uint64_t record_addr, return_addr;
    if (rule->kind != RULE_CALL || rule->cfa.ops || rule->cfa.base != arch->sp ||
        !slot_offset(walk, &rule->return_addr, &return_offset) ||
        !find_record(walk, &record_addr, &return_addr))
        return;
    uint64_t sp = record_addr + arch->word_size - return_offset;
    if (sp >= walk->floor_addr && sp <= record_addr)
        state_set(&walk->state, arch->sp, sp);
}
