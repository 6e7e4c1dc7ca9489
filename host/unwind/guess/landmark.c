#include "host/unwind/guess/landmark.h"

#include "host/unwind/guess/scan.h"

enum {
    MAX_ENTRY_BYTES = 256
};

bool landmark_follows_call(const struct arch *arch, const struct code *code, uint64_t addr)
{
    unsigned step = arch->instruction_alignment;
    for (unsigned size = step; size <= arch->max_call_size; size += step) {
        struct instruction instruction = arch->decode(code, addr - size);
        if (instruction.flow == FLOW_CALL && instruction.size_bytes == size)
            return true;
    }
    return false;
}

bool landmark_is_root_name(const char *symbol)
{
    // musl gets from its entry points to these by jumps alone, so on aarch64 all that is below them
    // is a return address of zero, which a scrubbed stack does not have.
    static const char *const names[] = {"_start", "libc_start_main_stage2", "_dlstart_c", NULL};
    return symbol && g_strv_contains(names, symbol);
}

// The entry function is taken to be the straight run of instructions at the entry point.
static bool in_entry_function(const struct arch *arch, const struct code *code, uint64_t addr)
{
    if (addr - code->entry_addr >= MAX_ENTRY_BYTES)
        return false;
    const struct entry_code *known = arch->entry_codes;
    while (known->pattern && !code_matches(code, code->entry_addr, known->pattern))
        known++;
    if (!known->pattern && !code->is_program)
        return false;

    for (uint64_t offset = 0;;) {
        struct instruction instruction = arch->decode(code, code->entry_addr + offset);
        offset += instruction.size_bytes;
        if (offset > addr - code->entry_addr)
            return true;
        if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_RETURN ||
            instruction.flow == FLOW_UNKNOWN ||
            (instruction.flow == FLOW_CALL && !known->calls_return))
            return false;
    }
}

static void make_signal_rule(const struct arch *arch, unsigned shift_bytes, struct rule *rule)
{
    rule->kind = RULE_SIGNAL;
    rule->kept = arch->constant_registers;
    for (unsigned i = 0; i < arch->register_count; i++) {
        const struct arch_register *reg = &arch->registers[i];
        struct recipe slot = recipe_slot(arch->sp, reg->context_offset + shift_bytes);
        if (reg->dwarf == arch->sp)
            rule->cfa = slot;
        else if (reg->dwarf == arch->pc)
            rule->return_addr = slot;
        else if (reg->context_offset)
            rule_save(rule, reg->dwarf, slot);
    }
}

void landmark_make_signal_rule(const struct arch *arch, struct rule *rule)
{
    make_signal_rule(arch, 0, rule);
}

// Most clone wrappers have no frame: the parent's state is that of a function's first instruction.
// Those of i386 and MIPS have one, which shows on their way to the return.
static void make_clone_rule(const struct arch *arch, const struct code *code, uint64_t pc,
                            const struct landmark *landmark, struct rule *rule)
{
    bool on_stack = arch->link == REGISTER_NONE;
    rule->kind = RULE_CALL;
    rule->clone = landmark->kind;
    rule->clone_register = landmark->reg;
    rule->kept = ~REGISTER_BIT(arch->link);
    rule->cfa = recipe_sum(arch->sp, on_stack ? arch->word_size : 0);
    rule->return_addr = on_stack ? recipe_slot(arch->sp, 0) : recipe_sum(arch->link, 0);
    struct rule scanned = {0};
    if (scan_infer(arch, code, pc, false, &scanned)) {
        rule->cfa = scanned.cfa;
        rule->return_addr = scanned.return_addr;
    }
}

static bool apply(const struct arch *arch, const struct code *code, uint64_t pc,
                  const struct landmark *landmark, bool planted, struct rule *rule)
{
    if (landmark->kind == LANDMARK_PLANTED_ROOT && !planted)
        return false;
    if (landmark->kind == LANDMARK_SIGRETURN)
        make_signal_rule(arch, landmark->reg * arch->word_size, rule);
    else if (landmark->kind == LANDMARK_CLONE || landmark->kind == LANDMARK_CLONE3)
        make_clone_rule(arch, code, pc, landmark, rule);
    else
        rule->kind = RULE_ROOT;
    rule->planted = planted;
    return true;
}

bool landmark_find(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                   struct rule *rule)
{
    for (const struct landmark *landmark = arch->landmarks; landmark->pattern; landmark++) {
        for (unsigned offset = landmark->first; offset <= landmark->last;
             offset += arch->instruction_alignment) {
            if (!code_matches(code, pc - offset, landmark->pattern))
                continue;
            bool planted =
                is_return && offset == 0 &&
                (landmark->kind != LANDMARK_PLANTED_ROOT || !landmark_follows_call(arch, code, pc));
            if (landmark->kind == LANDMARK_SIGRETURN && offset == landmark->last)
                rule->restoring_offset = offset;
            if (apply(arch, code, pc, landmark, planted, rule))
                return true;
        }
    }
    if (!in_entry_function(arch, code, pc - is_return))
        return false;
    rule->kind = RULE_ROOT;
    return true;
}
