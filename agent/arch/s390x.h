#pragma once

#include "agent/arch/descriptor.h"

#define ARCH_HERE "1: larl %0, 1b; lgr %1, %%r15"
#define ARCH_FRAME_REGISTERS "r11"

// clang-format off
static const uint8_t arch_slots[] = {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17,
                                     [16 ... 32] = NO_SLOT, 1};

static const struct ptrace_layout arch_layouts[] = {
    {8, 27, 1, 17, arch_slots, sizeof arch_slots, 3, {4, 5, 6, 7, 8}, 4, 26,
     {3, 180, 145, 328, 376, 349, 4, 146, 377, 187, NO_CALL, 375, NO_CALL, NO_CALL, 369, 371, 370,
      372, 102, 6, 11}, {2, 0xff00, 0x0a0b}},
};
// clang-format on

static const struct arch arch = {
    .name = "s390x",
    .name_32 = "",
    // 16 to 31 are the floating-point registers, in which leaf functions save others. 33 is the PC.
    .registers = {.sampled = 0xffffffff | BIT(33),
                  .kept = BIT(15) | BIT(33),
                  .sp = 15,
                  .argument = 2,
                  .loses_argument = true},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), .rewinds_early = true, .has_socketcall = true,
               .number_mask = 0xff},
    .signal_count = 64,
    .maps_by_array = true,
};
