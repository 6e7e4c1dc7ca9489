#include "host/unwind/guess/listing.h"

// Decoding that starts inside an instruction falls into step with the real ones within this much.
enum {
    RUN_UP_BYTES = 64
};

bool listing_is_padding(const struct arch *arch, const struct code *code, uint64_t addr)
{
    for (const char *const *pattern = arch->paddings; *pattern; pattern++)
        if (code_matches(code, addr, *pattern))
            return true;
    return false;
}

static bool changes_frame(const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].reg != TRACKED_OTHER)
            return true;
    return false;
}

static int sp_direction(const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_SET && effect->reg == TRACKED_SP && effect->base == TRACKED_SP)
            return (effect->offset > 0) - (effect->offset < 0);
    }
    return 0;
}

static int compare_addrs(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    return (a->addr > b->addr) - (a->addr < b->addr);
}

static bool find(GArray *listing, uint64_t addr, unsigned *index)
{
    return g_array_binary_search(listing, &(struct listed){.addr = addr}, compare_addrs, index);
}

static void mark_targets(GArray *listing)
{
    for (unsigned i = 0, target; i < listing->len; i++) {
        const struct listed *from = listing_at(listing, i);
        bool jumps = from->flow == FLOW_JUMP || from->flow == FLOW_BRANCH;
        if ((!jumps && from->flow != FLOW_CALL) || !find(listing, from->target_addr, &target))
            continue;
        listing_at(listing, target)->is_jumped_to |= jumps;
        // On x86, an indirect call gives the next instruction as its target.
        listing_at(listing, target)->is_called |= !jumps && target != i + 1;
    }
}

GArray *listing_read(const struct arch *arch, const struct code *code, uint64_t addr,
                     unsigned before_bytes, unsigned after_bytes, unsigned *index)
{
    g_autoptr(GArray) listing = g_array_new(false, false, sizeof(struct listed));
    uint64_t at = addr - MIN(addr, before_bytes + RUN_UP_BYTES), first_addr = at + RUN_UP_BYTES;
    while (at < addr && !code_exists(code, at))
        at += arch->instruction_alignment;
    bool follows_end = false, follows_call = false;
    for (struct instruction next; at <= addr + after_bytes && code_exists(code, at);
         at += next.size_bytes) {
        next = arch->decode(code, at);
        bool is_padding = (follows_end || follows_call) && listing_is_padding(arch, code, at);
        struct listed listed = {at,
                                next.target_addr,
                                next.flow,
                                changes_frame(&next),
                                sp_direction(&next),
                                .follows_end = follows_end && !is_padding,
                                .follows_call = follows_call && !is_padding};
        if (at >= first_addr)
            g_array_append_val(listing, listed);
        if (is_padding)
            continue;
        follows_call = next.flow == FLOW_CALL;
        follows_end = !next.may_go_on && (next.flow == FLOW_JUMP || next.flow == FLOW_RETURN ||
                                          next.flow == FLOW_UNKNOWN);
    }
    mark_targets(listing);
    return find(listing, addr, index) ? g_steal_pointer(&listing) : NULL;
}
