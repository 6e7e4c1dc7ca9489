#pragma once

#include "agent/arch/arm_tasks.h"

#define ARCH_HERE "adr %0, 1f; 1: mov %1, sp"
#define ARCH_FRAME_REGISTERS "r4", "r5", "r6", "r7", "r11"

static const struct ptrace_layout arch_layouts[] = {ARM_LAYOUT};

static const struct arch arch = {
    .name = "arm",
    .name_32 = "arm",
    .registers = {.sampled = 0xffff, .kept = ARM_KEPT, .sp = 13},
    .ptrace = {ARCH_LAYOUTS(arch_layouts), ARM_PTRACE, .number_request = 23}, // SET_SYSCALL
    .classify = classify,
    .mode_bit = 1,
    .signal_count = 64,
};
