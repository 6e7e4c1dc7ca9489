#include "host/unwind/guess/jump_table.h"

#include "host/unwind/guess/listing.h"

enum {
    MAX_RUN_BYTES = 128,
    REACH_BYTES = 8192
};

// The first of the instructions that run straight on to the jump, and leave the frame alone.
static unsigned start_of_run(GArray *listing, unsigned jump)
{
    unsigned first = jump;
    for (; first; first--) {
        const struct listed *before = listing_at(listing, first - 1);
        if ((before->flow != FLOW_NEXT && before->flow != FLOW_BRANCH) || before->changes_frame)
            break;
    }
    return first;
}

GArray *jump_table_bypasses(const struct arch *arch, const struct code *code, uint64_t jump_addr)
{
    GArray *addrs = g_array_new(false, false, sizeof(uint64_t));
    unsigned jump;
    g_autoptr(GArray) listing = listing_read(arch, code, jump_addr, MAX_RUN_BYTES, 0, &jump);
    for (unsigned i = listing ? start_of_run(listing, jump) : 0; listing && i < jump; i++)
        if (listing_at(listing, i)->flow == FLOW_BRANCH)
            g_array_append_val(addrs, listing_at(listing, i)->target_addr);
    return addrs;
}

static bool makes_frame(const struct listed *listed)
{
    return listed->changes_frame && listed->flow != FLOW_RETURN;
}

// Whether nothing has made a frame since a place that is known to be an entry.
static bool is_frameless(GArray *listing, unsigned last)
{
    for (unsigned i = last + 1; i-- > 0 && !makes_frame(listing_at(listing, i));)
        if (listing_at(listing, i)->is_called)
            return true;
    return false;
}

// Whether it takes down a frame that it has not made, as no entry does.
static bool begins_with_epilogue(GArray *listing, unsigned first)
{
    for (unsigned i = first; i < listing->len && listing_at(listing, i)->flow == FLOW_NEXT; i++)
        if (listing_at(listing, i)->sp_direction)
            return listing_at(listing, i)->sp_direction > 0;
    return false;
}

// Code that nothing falls into or jumps to is a case, or else another function. It is a case if it
// lies before the default case, or before a jump back into the switch. Right after those, one more
// can often be told.
GArray *jump_table_cases(const struct arch *arch, const struct code *code, uint64_t jump_addr)
{
    GArray *addrs = g_array_new(false, false, sizeof(uint64_t));
    unsigned jump, sure_count = 0;
    g_autoptr(GArray) listing =
        listing_read(arch, code, jump_addr, REACH_BYTES, REACH_BYTES, &jump);
    if (!listing)
        return addrs;
    unsigned first = start_of_run(listing, jump);
    uint64_t run_addr = listing_at(listing, first)->addr, end_addr = jump_addr, default_addr = 0;
    for (unsigned i = first; i < jump; i++)
        if (listing_at(listing, i)->flow == FLOW_BRANCH)
            default_addr = listing_at(listing, i)->target_addr;
    unsigned first_unsure = 0;
    for (unsigned i = jump + 1; i < listing->len && !listing_at(listing, i)->is_called; i++) {
        const struct listed *next = listing_at(listing, i);
        if (next->follows_end && !next->is_jumped_to) {
            g_array_append_val(addrs, next->addr);
            first_unsure = first_unsure ?: i;
        }
        bool jumps_back = (next->flow == FLOW_JUMP || next->flow == FLOW_BRANCH) &&
                          next->target_addr >= run_addr && next->target_addr <= end_addr;
        if (jumps_back || next->addr == default_addr) {
            sure_count = addrs->len;
            end_addr = next->addr;
            first_unsure = 0;
        }
    }
    // Without a frame, another function's entry would give the same rule as a case.
    bool has_last =
        first_unsure && sure_count &&
        (begins_with_epilogue(listing, first_unsure) || is_frameless(listing, first_unsure - 1));
    return g_array_set_size(addrs, sure_count + has_last);
}
