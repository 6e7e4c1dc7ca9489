#pragma once

#include "agent/arch/descriptor.h"

#define ARCH_HERE "auipc %0, 0; mv %1, sp"
#define ARCH_FRAME_REGISTERS "s0"

// clang-format off
static const struct ptrace_layout arch_layouts[] = {
    {8, 32, 0, 2, NULL, 32, 17, {10, 11, 12, 13, 14}, 10, NO_SLOT,
     {63, 67, 65, 69, 286, 278, 64, 66, 287, 71, NO_CALL, 285, NO_CALL, NO_CALL, 206, 207, 211, 212,
      NO_CALL, 57, 221}, {4, UINT32_MAX, 0x73}},
};
// clang-format on

static const struct arch arch = {
    .name = "riscv64",
    .name_32 = "",
    // The PC stands in for x0.
    .registers = {.sampled = 0xffffffff,
                  .kept = BIT(0) | BIT(2),
                  .sp = 2,
                  .argument = 10,
                  .loses_argument = true},
    .frames = {2, 8, 0, 8, 1},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), .rewinds_early = true, .restarts_late = true},
    .signal_count = 64,
};
