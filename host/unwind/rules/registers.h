// The registers of snapshots.
#pragma once

#include "host/unwind/rules/process.h"

// `name` is the agent's architecture, as in sonde-agent-ARCH, and `word_size` the task's.
// Returns NULL when there is no unwinder for the pair.
const struct arch *arch_find(const char *name, unsigned word_size);

// For a snapshot that came with SP alone. The second fails where no frame records are kept.
void arch_set_pc(const struct arch *arch, struct snapshot *snapshot, uint64_t pc);
bool arch_set_frame_record(const struct arch *arch, struct snapshot *snapshot, uint64_t addr);

// The program counter of a snapshot, or 0 if it is unknown.
uint64_t arch_pc(const struct arch *arch, const struct snapshot *snapshot);
