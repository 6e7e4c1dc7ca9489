// Walks a copy of a stack from frame to frame, by the unwind tables of the mapped files. That reads
// a word or two of each frame, and leaves only real return addresses to send.
#pragma once

#include "agent/os/elf_layout.h"
#include "agent/walk/cfi.h"
#include "proto/scrub.h"

struct walker;

// Lends a descriptor on a mapping's file, or gives -1, and the layout of that file.
typedef int walker_lender(void *context, uint32_t file, const struct elf_layout **layout);

struct walker *walker_new(struct arch_frames frames, walker_lender *lend, void *context);
void walker_free(struct walker *walker);

// Takes a snapshot of a 64-bit task as scrub_snapshot does. If plain rules lead all the way to its
// root, it becomes a chain, which lasts until the next call. Otherwise it is left for the host.
bool walker_walk(struct walker *walker, const struct scrub_rules *rules, struct snapshot *snapshot,
                 struct cursor stack);
