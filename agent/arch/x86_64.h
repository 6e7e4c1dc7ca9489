#pragma once

#include "agent/arch/i386_tasks.h"

#define ARCH_HERE "lea 0(%%rip), %0; mov %%rsp, %1"
#define ARCH_FRAME_REGISTERS "rbx", "rbp", "r12", "r13"

// clang-format off
static const uint8_t arch_slots[] = {10, 5, 11, 12, 13, 14, 4, 19, 16, [9 ... 15] = NO_SLOT,
                                     9, 8, 7, 6, 3, 2, 1, 0};

static const struct ptrace_layout arch_layouts[] = {
    {8, 27, 16, 19, arch_slots, sizeof arch_slots, 10, {14, 13, 12, 7, 9}, 10, 15,
     {0, 17, 19, 295, 327, 318, 1, 20, 328, 40, NO_CALL, 326, NO_CALL, NO_CALL, 44, 45, 46, 47,
      NO_CALL, 3, 59}, {2, 0, 0x050f0000}},
    I386_LAYOUT,
};
// clang-format on

static const struct arch arch = {
    .name = "x86_64",
    .name_32 = "i386",
    // Without the flags and the segment registers.
    .registers =
        {.sampled = 0xff01ff, .kept = BIT(7) | BIT(8), .sp = 7, .argument = 5, .argument_32 = 1},
    .frames = {7, 6, 8, 6, 0},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), .marks_calls = true, .has_socketcall = true},
    .classify = classify,
    .signal_count = 64,
    .packed_calls = PACKED_X86_CALLS,
    .has_go_frames = true,
    .chains_stacks = true,
};
