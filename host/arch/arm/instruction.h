// An ARM or Thumb instruction, reduced to where it goes and how it moves pointers about.
//
// As in the processor, bit 0 of a code address selects Thumb.
#pragma once

#include "host/unwind/rules/instruction.h"
#include "host/unwind/tables/arm.h"

enum arm_flow {
    ARM_FLOW_NEXT, // unless it writes the PC
    ARM_FLOW_CALL,
    ARM_FLOW_JUMP,   // to `target_addr`
    ARM_FLOW_BRANCH, // the same or on, whatever the flags
    ARM_FLOW_TABLE,  // through the `entry_bytes`-wide table at `target_addr`
    ARM_FLOW_STUB,   // to another function, as a PLT entry or a veneer does
    ARM_FLOW_STOP,   // a trap, or nothing that a program would hold
};

struct arm_instruction {
    unsigned size_bytes, condition;
    enum arm_flow flow;
    uint32_t target_addr, entry_bytes;
    uint32_t literal_addr; // data that it loads from among the code, or 0
    uint8_t if_then;       // the condition and mask of an IT, or 0

    // The effects, in order. First, `moved` go to or from consecutive words at base + offset.
    uint8_t moved[ARM_REGISTERS], moved_count, base;
    bool loads;
    int32_t offset;
    // Then sum = term + addend, unless `sum` is ARM_NONE.
    uint8_t sum, term;
    int32_t addend;
    uint16_t clobbered;
};

struct arm_instruction arm_decode(const struct code *code, uint32_t addr);

// The address of the call that ends at `return_addr`, or 0 if there is none.
uint32_t arm_find_call(const struct code *code, uint32_t return_addr);

// For arm_decode. `instruction` comes in blank.
void arm_decode_thumb(struct cursor *bytes, uint32_t addr, struct arm_instruction *instruction);

static inline void arm_clobber(struct arm_instruction *instruction, unsigned reg)
{
    instruction->clobbered |= 1U << reg;
}

static inline void arm_add(struct arm_instruction *instruction, unsigned sum, unsigned term,
                           uint32_t addend)
{
    instruction->sum = sum;
    instruction->term = term;
    instruction->addend = (int32_t)addend;
}

static inline void arm_go(struct arm_instruction *instruction, enum arm_flow flow, uint32_t addr)
{
    instruction->flow = flow;
    instruction->target_addr = addr;
}

// The addressing of a load or store with an immediate offset.
struct arm_access {
    bool loads, before, up, writes_back;
    unsigned base;
    uint32_t bytes;
};

// Of `first`, then `second`. Either may be ARM_NONE.
void arm_move(struct arm_instruction *instruction, struct arm_access access, unsigned first,
              unsigned second);

// Of a register list; `access.bytes` is ignored.
void arm_move_list(struct arm_instruction *instruction, struct arm_access access, uint32_t list);

// Coprocessor and floating-point instructions, which have the same low 28 bits in both sets.
void arm_decode_coprocessor(uint32_t word, struct arm_instruction *instruction);
