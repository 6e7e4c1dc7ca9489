// The registers of 32-bit ARM, and the bit fields of its words.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ARM_THUMB_FP = 7,
    ARM_FP = 11,
    ARM_IP = 12,
    ARM_SP = 13,
    ARM_LR = 14,
    ARM_PC = 15,
    ARM_REGISTERS = 16,
    ARM_NONE = ARM_REGISTERS,

    ARM_THUMB = 1,
    ARM_ALWAYS = 14, // a condition; the others come in opposite pairs that differ in bit 0
    ARM_CALLEE_SAVED = 0x0ff0,
};

static inline uint32_t arm_field(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & ((2U << (high - low)) - 1);
}

static inline bool arm_flag(uint32_t word, unsigned bit)
{
    return word >> bit & 1;
}
