#include "host/unwind/rules/state.h"

void state_init(struct frame_state *state, const struct arch *arch, const struct snapshot *snapshot)
{
    state->arch = arch;
    state->snapshot = snapshot;
    state->known = state->in_memory = 0;
    state->last_word = 0;
    for (unsigned i = 0; i < arch->register_count; i++) {
        const struct arch_register *reg = &arch->registers[i];
        if (snapshot->known_registers & REGISTER_BIT(reg->perf))
            state_set(state, reg->dwarf, snapshot->registers[reg->perf]);
    }
    state_set(state, arch->sp, snapshot->sp);
}

uint32_t state_seek(struct frame_state *state, uint64_t addr)
{
    const struct stack_word *words = state->snapshot->words;
    uint32_t low = 0, high = state->snapshot->word_count, last = state->last_word;
    if (last < high) {
        // Words are at least a word apart, which bounds how far away in the array it can be.
        bool above = words[last].addr <= addr;
        uint64_t bytes = above ? addr - words[last].addr : words[last].addr - addr;
        uint64_t reach = (state->arch->word_size == 4 ? bytes / 4 : bytes / 8) + 1;
        low = above ? last : last - MIN(reach, last);
        high = above ? last + MIN(reach, high - last) : last;
    }
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (words[middle].addr < addr)
            low = middle + 1;
        else
            high = middle;
    }
    return state->last_word = low;
}
