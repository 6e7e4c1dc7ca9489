#pragma once

#include "agent/arch/arm_tasks.h"

#define ARCH_HERE "adr %0, 1f; 1: mov %1, sp"
#define ARCH_FRAME_REGISTERS "x19", "x29"

// clang-format off
static const struct ptrace_layout arch_layouts[] = {
    {8, 34, 32, 31, NULL, 33, 8, {0, 1, 2, 3, 4}, 0, NO_SLOT,
     {63, 67, 65, 69, 286, 278, 64, 66, 287, 71, NO_CALL, 285, NO_CALL, NO_CALL, 206, 207, 211, 212,
      NO_CALL, 57, 221}, {4, UINT32_MAX, 0xd4000001}},
    ARM_LAYOUT,
};
// clang-format on

// XPACLRI strips the code from the link register, and is a no-op on older cores.
static inline uint64_t strip_ones(void)
{
    register uint64_t link __asm__("x30") = BIT(55) - 1;
    __asm__("hint #7" : "+r"(link));
    return link;
}

static const struct arch arch = {
    .name = "aarch64",
    .name_32 = "arm",
    // 46 is SVE's vector length. A 32-bit task has its PC in 15, and its SP in both 13 and 31.
    .registers = {.sampled = BIT(33) - 1,
                  .optional = BIT(46),
                  .kept = BIT(31) | BIT(32) | BIT(46),
                  .kept_32 = ARM_KEPT,
                  .sp = 31},
    .frames = {31, 29, 32, 29, 30},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), ARM_PTRACE,
               .number_regset = 0x404}, // NT_ARM_SYSTEM_CALL
    .classify = classify,
    .mode_bit = 1,
    .code_addr_mask = strip_ones,
    .signal_count = 64,
    .packed_calls = PACKED_ARM64_CALLS,
    .has_go_frames = true,
};
