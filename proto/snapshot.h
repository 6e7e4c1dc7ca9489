// A thread's user registers and stack at one moment: what the stack codec carries and the
// unwinder reads. A register or word that is absent is unknown, not zero.
#pragma once

#include <stdint.h>

enum {
    SNAPSHOT_MAX_REGISTERS = 64,
    SNAPSHOT_MAX_STACK_BYTES = 65536,
    SNAPSHOT_MAX_CHAIN = 4096,
};

struct stack_word {
    uint64_t addr, value;
};

struct snapshot {
    unsigned word_size; // of the task, in bytes: 4 or 8
    uint64_t sp;
    // Indexed by the target kernel's perf register numbers (asm/perf_regs.h).
    uint64_t known_registers;
    uint64_t registers[SNAPSHOT_MAX_REGISTERS];
    // Aligned words at or above `sp`, by rising address, as numbers: byte order is already undone.
    const struct stack_word *words;
    uint32_t word_count;
    // Where the agent has walked the stack to its root: the PC, then each return address. Of such
    // a snapshot, nothing else but the word size is sent.
    uint32_t chain_count;
    const uint64_t *chain;
};
