#pragma once

#include "agent/arch/i386_tasks.h"

#define ARCH_HERE "call 1f; 1: pop %0; mov %%esp, %1"
#define ARCH_FRAME_REGISTERS "ebp", "esi", "edi"

static const struct ptrace_layout arch_layouts[] = {I386_LAYOUT};

static const struct arch arch = {
    .name = "i386",
    .name_32 = "i386",
    .registers = {.sampled = 0x1ff, .kept = BIT(7) | BIT(8), .sp = 7, .argument_32 = 1},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), .marks_calls = true, .has_socketcall = true},
    .classify = classify,
    .signal_count = 64,
    .packed_calls = PACKED_X86_CALLS,
};
