// The registers of one frame during a walk, and the stack that they are recovered from.
#pragma once

#include "host/unwind/rules/arch.h"

struct frame_state {
    const struct arch *arch;
    const struct snapshot *snapshot;
    uint64_t known;
    // Known registers whose `values` entry is the address of their stack slot. Most are never
    // needed, so they are read only on demand.
    uint64_t in_memory;
    uint64_t values[REGISTER_COUNT];
    uint32_t last_word; // where the last search of the stack ended, and the next begins
};

// The innermost frame. Borrows `snapshot`.
void state_init(struct frame_state *state, const struct arch *arch,
                const struct snapshot *snapshot);

// The index of the snapshot's first word at or above `addr`.
uint32_t state_seek(struct frame_state *state, uint64_t addr);

// Both return false when the value is unknown.
static inline bool state_load(struct frame_state *state, uint64_t addr, uint64_t *value)
{
    uint32_t index = state_seek(state, addr);
    if (index == state->snapshot->word_count || state->snapshot->words[index].addr != addr)
        return false;
    *value = state->snapshot->words[index].value;
    return true;
}

static inline bool state_get(struct frame_state *state, uint64_t reg, uint64_t *value)
{
    if (reg >= REGISTER_COUNT || !(state->known & REGISTER_BIT(reg)))
        return false;
    if (state->in_memory & REGISTER_BIT(reg))
        return state_load(state, state->values[reg], value);
    *value = state->values[reg];
    return true;
}

static inline void state_set(struct frame_state *state, unsigned reg, uint64_t value)
{
    state->known |= REGISTER_BIT(reg);
    state->in_memory &= ~REGISTER_BIT(reg);
    state->values[reg] = value;
}

// Wraps a sum as the target's arithmetic does.
static inline uint64_t state_wrap(const struct frame_state *state, uint64_t value)
{
    return state->arch->word_size == 4 ? (uint32_t)value : value;
}
