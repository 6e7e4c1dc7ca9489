// The instructions around an address, in the order in which they lie in memory.
#pragma once

#include "host/unwind/rules/arch.h"

struct listed {
    uint64_t addr, target_addr;
    enum flow flow;
    bool changes_frame;  // it moves or saves SP, FP or the return address
    int8_t sp_direction; // -1 if it lowers SP by a constant, and 1 if it raises it
    // Padding aside, it follows an instruction that never goes on to the next, or a call.
    bool follows_end, follows_call;
    bool is_jumped_to, is_called; // by an instruction of this listing
};

// An array of struct listed, in which `*index` is the one at `addr`. The distances are multiples
// of 4. Returns NULL if decoding finds no instruction at `addr`.
GArray *listing_read(const struct arch *arch, const struct code *code, uint64_t addr,
                     unsigned before_bytes, unsigned after_bytes, unsigned *index);

// Whether what linkers put between functions is at `addr`.
bool listing_is_padding(const struct arch *arch, const struct code *code, uint64_t addr);

static inline struct listed *listing_at(GArray *listing, unsigned index)
{
    return &g_array_index(listing, struct listed, index);
}
