#include "host/arch/arm/landmark.h"

#include "host/arch/arm/instruction.h"

enum {
    MAX_ENTRY_BYTES = 256,
    // From SP in a trampoline to the saved r0. The ucontext may have a siginfo before it.
    CONTEXT_OFFSET = 32,
    RT_CONTEXT_OFFSET = 128 + CONTEXT_OFFSET
};

// mov r7,#N; svc. The PC is past the end while the kernel restores the registers.
static const struct trampoline {
    const char *pattern;
    uint8_t size_bytes, context_offset;
} trampolines[] = {
    {"4ff07707 00df", 6, CONTEXT_OFFSET},     {"4ff0ad07 00df", 6, RT_CONTEXT_OFFSET},
    {"7727 00df", 4, CONTEXT_OFFSET},         {"ad27 00df", 4, RT_CONTEXT_OFFSET},
    {"7770a0e3 000000ef", 8, CONTEXT_OFFSET}, {"ad70a0e3 000000ef", 8, RT_CONTEXT_OFFSET},
};

// What only a new thread runs: it calls its function, and then exit.
static const struct stretch {
    const char *pattern;
    uint8_t first, last; // the offsets into the pattern that the PC may have
} thread_starts[] = {
    // glibc: ldr r0,[sp,#4]; ldr ip,[sp],#8; blx ip; mov r7,#1; svc.
    {"0198 5df808cb e047 4ff00107 00df", 0, 14},
    {"04009de5 08c09de4 3cff2fe1 0170a0e3 000000ef", 0, 20},
    // musl: mov r0,r6; bl; mov r7,#1; svc; b; bx r5.
    {"3046 00f004f8 4ff00107 00df fbe7 2847", 0, 14},
    {"0600a0e1 020000eb 0170a0e3 000000ef fcffffea", 0, 20},
};

// svc; a test of r0; beq; and the parent's pop. r1 holds the child's SP.
static const struct stretch clones[] = {
    {"00df 0028 ??d0 90bc", 2, 4},
    {"000000ef 000050e3 ??00000a 9000bde8", 4, 8},
    {"00df 0042 ??d0 f0bc", 2, 4},
    {"000000ef 000010e1 ??00000a f000bde8", 4, 8},
};

// glibc's __startcontext: movs r0,r4; bne setcontext.
static const char *const fiber_starts[] = {"0400b0e1 ??????1a", "2000 7ff4????"};

static bool is_in(const struct code *code, uint32_t addr, const struct stretch *stretches,
                  size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned offset = stretches[i].first; offset <= stretches[i].last; offset += 2)
            if (code_matches(code, addr - offset, stretches[i].pattern))
                return true;
    return false;
}

static void make_signal_rule(int32_t context_offset, struct rule *rule)
{
    rule->kind = RULE_SIGNAL;
    rule->cfa = recipe_slot(ARM_SP, context_offset + 4 * ARM_SP);
    rule->return_addr = recipe_slot(ARM_SP, context_offset + 4 * ARM_PC);
    for (int reg = 0; reg < ARM_PC; reg++)
        if (reg != ARM_SP)
            rule_save(rule, reg, recipe_slot(ARM_SP, context_offset + 4 * reg));
}

// musl's two are adjacent. Far more time is spent past the end of one than at the start of the
// other, so the highest offsets are tried first.
static bool find_trampoline(const struct code *code, uint32_t addr, bool is_return,
                            struct rule *rule)
{
    for (int offset = is_return ? 0 : 8; offset >= 0; offset -= 2) {
        for (size_t i = 0; i < G_N_ELEMENTS(trampolines); i++) {
            const struct trampoline *trampoline = &trampolines[i];
            if (offset > trampoline->size_bytes ||
                !code_matches(code, addr - offset, trampoline->pattern))
                continue;
            make_signal_rule(trampoline->context_offset, rule);
            rule->planted = is_return;
            rule->restoring_offset = offset == trampoline->size_bytes ? offset : 0;
            return true;
        }
    }
    return false;
}

// The entry function is the straight run of instructions at the entry point. A library's entry
// point is often just the start of its code; a dynamic loader's passes SP to its first call.
static bool in_entry_function(const struct code *code, uint32_t addr)
{
    uint32_t next = code->entry_addr, end = (next & ~ARM_THUMB) + MAX_ENTRY_BYTES;
    if (addr >= end || addr < (next & ~ARM_THUMB))
        return false;
    bool is_entry = code->is_program;
    while (next < end) {
        struct arm_instruction instruction = arm_decode(code, next);
        unsigned count = instruction.moved_count;
        if (instruction.flow == ARM_FLOW_STOP || (instruction.flow == ARM_FLOW_CALL && !is_entry) ||
            (count && !instruction.loads && instruction.moved[count - 1] == ARM_LR))
            break;
        is_entry |= instruction.sum == 0 && instruction.term == ARM_SP && !instruction.addend;
        if (instruction.literal_addr > next)
            end = MIN(end, instruction.literal_addr);
        next += instruction.size_bytes;
        if (instruction.condition == ARM_ALWAYS &&
            (instruction.flow == ARM_FLOW_JUMP || instruction.sum == ARM_PC))
            break;
    }
    return is_entry && addr < (next & ~ARM_THUMB);
}

bool arm_landmark_find(const struct code *code, uint32_t pc, bool is_return, struct rule *rule)
{
    uint32_t addr = pc & ~ARM_THUMB;
    if (find_trampoline(code, addr, is_return, rule))
        return true;
    rule->planted =
        is_return && !rule->after_call && code_matches(code, addr, fiber_starts[pc & ARM_THUMB]);
    if (!rule->planted && !is_in(code, addr, thread_starts, G_N_ELEMENTS(thread_starts)) &&
        !in_entry_function(code, addr - is_return))
        return false;
    rule->kind = RULE_ROOT;
    return true;
}

void arm_landmark_mark_clone(const struct code *code, uint32_t pc, struct rule *rule)
{
    if (is_in(code, pc & ~ARM_THUMB, clones, G_N_ELEMENTS(clones))) {
        rule->clone = LANDMARK_CLONE;
        rule->clone_register = 1;
    }
}
