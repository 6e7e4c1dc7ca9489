// A machine instruction, reduced to where it goes and what it does to SP, FP and the return
// address.
#pragma once

#include "host/unwind/rules/code.h"

enum flow {
    FLOW_NEXT,
    FLOW_CALL,    // the effects are those seen after it returns
    FLOW_BRANCH,  // to `target_addr`, or on
    FLOW_JUMP,    // to `target_addr`
    FLOW_RETURN,  // or a tail call: after the effects, TRACKED_RETURN holds the return address
    FLOW_UNKNOWN, // a trap, a computed jump, or not understood
};

enum tracked {
    TRACKED_SP,
    TRACKED_FP,
    TRACKED_RETURN, // the link register, where there is one
    TRACKED_OTHER,  // any other register: writes are ignored and reads are unknown
};

struct effect {
    enum {
        EFFECT_SET,   // reg = base + offset
        EFFECT_LOAD,  // reg = the word at base + offset
        EFFECT_STORE, // the word at base + offset = reg
    } kind;
    enum tracked reg, base;
    int64_t offset;
};

struct instruction {
    unsigned size_bytes;
    enum flow flow;
    bool may_go_on;    // a return that has a condition
    bool is_tail_call; // FLOW_RETURN is a jump, on x86
    bool is_computed;  // FLOW_UNKNOWN is a jump to an address in a register or in memory
    bool takes_addr;   // FLOW_NEXT moves the constant `target_addr`, which may point to code
    uint64_t target_addr;
    struct effect effects[4]; // in order
    unsigned effect_count;
};

typedef struct instruction instruction_decoder(const struct code *code, uint64_t addr);
instruction_decoder instruction_decode_x86_64, instruction_decode_aarch64, instruction_decode_i386,
    instruction_decode_mips, instruction_decode_riscv64, instruction_decode_s390x;

static inline void instruction_add(struct instruction *instruction, struct effect effect)
{
    instruction->effects[instruction->effect_count++] = effect;
}

static inline void instruction_set(struct instruction *instruction, enum tracked reg,
                                   enum tracked base, int64_t offset)
{
    instruction_add(instruction, (struct effect){EFFECT_SET, reg, base, offset});
}

static inline void instruction_clobber(struct instruction *instruction, enum tracked reg)
{
    instruction_set(instruction, reg, TRACKED_OTHER, 0);
}

// The lowest `bits` of `value`, as a signed number.
static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits ? (int64_t)(value << (64 - bits)) >> (64 - bits) : 0;
}
