// Follows every way through ARM and Thumb code from one address, keeping each register as a symbol.
#pragma once

#include "host/arch/arm/instruction.h"

#include <glib.h>

// In terms of the registers where the trace began: base + offset, or the word there.
struct arm_value {
    uint8_t base; // ARM_NONE: unknown
    bool loaded;
    int32_t offset;
};

enum {
    ARM_MAX_STORES = 24
};

struct arm_path {
    uint32_t addr;
    uint8_t if_then;  // what is left of an IT block
    uint8_t assumed;  // a condition that is taken to hold, or ARM_ALWAYS
    bool passed_call; // which may never return, so that the rest of the path is unrelated code
    struct arm_value registers[ARM_REGISTERS];
    struct arm_store {
        struct arm_value addr, value;
    } stores[ARM_MAX_STORES]; // only to the stack, and of what a caller may need
    unsigned store_count;
};

// Each returns true to end the trace, and may be NULL.
struct arm_observer {
    bool (*arrive)(void *context, const struct arm_path *path);
    // `instruction` has just written a value to the PC, which ends the path.
    bool (*leave)(void *context, const struct arm_path *path,
                  const struct arm_instruction *instruction);
    void *context;
    uint32_t low_addr, high_addr; // paths end outside these
};

// With `after_call`, begins as a call that returns to `addr` would. Paths that have passed the
// fewest calls come first. Returns whether the observer ended the trace.
bool arm_trace(const struct code *code, uint32_t addr, bool after_call,
               const struct arm_observer *observer);

// Whether it is what `reg` held at the start.
static inline bool arm_value_is(struct arm_value value, unsigned reg)
{
    return value.base == reg && !value.loaded && !value.offset;
}

static inline bool arm_is_stack_register(unsigned reg)
{
    return reg == ARM_SP || reg == ARM_FP || reg == ARM_THUMB_FP;
}
