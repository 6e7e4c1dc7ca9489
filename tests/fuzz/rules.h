// Tries unwind rules on a made-up thread, whose registers and words all point into its stack.
#pragma once

#include "host/symbols/elf/elf_file.h"
#include "host/unwind/rules/rule.h"
#include "tests/fuzz/fuzz.h"

static inline void rules_start(struct frame_state *state, const struct arch *arch)
{
    enum {
        SP = 256, // so that a short constant is an address too
        WORDS = 32
    };
    static struct stack_word words[WORDS];
    static struct snapshot snapshot;
    snapshot = (struct snapshot){arch->word_size, SP, ~UINT64_C(2), {0}, words, WORDS};
    for (unsigned i = 0; i < SNAPSHOT_MAX_REGISTERS; i++)
        snapshot.registers[i] = SP + i % 8 * 8;
    for (unsigned i = 0; i < WORDS; i++)
        words[i] = (struct stack_word){SP + (i + i / 16) * arch->word_size, SP + i * 24 % 160};
    state_init(state, arch, &snapshot);
}

static inline void rules_try(const struct rule *rule, const struct arch *arch)
{
    struct frame_state state;
    rules_start(&state, arch);
    uint64_t return_addr;
    rule_return_addr(rule, &state, &return_addr);
    for (unsigned i = 0; i < 2 && !rule_is_root(rule, &state); i++)
        if (rule_run(rule, &state, &return_addr))
            FUZZ_CHECK(return_addr == state_wrap(&state, return_addr));
}

// If the bytes are ELF, gives `use` the file, and a handle like that of binary_elf.
static inline void rules_open(const uint8_t *data, size_t size,
                              void (*use)(const struct elf_file *file, Elf *elf))
{
    owned(elf_file) file = elf_file_new(fuzz_file(data, size), "input");
    if (!file)
        return;
    Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
    elf_rawfile(elf, NULL);
    use(file, elf);
    elf_end(elf);
}
