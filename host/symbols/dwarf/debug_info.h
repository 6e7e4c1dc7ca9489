// Address to source line and inline chain, from DWARF. A unit is indexed when an address first
// falls into it, and so is each function's list of inlined calls.
#pragma once

#include "host/symbols/dwarf/source_frame.h"
#include "host/symbols/dwarf/split_files.h"
#include "host/symbols/elf/symbol_index.h"

struct debug_info;

// `dwarf` was opened from `file`. The arguments must outlive the result.
struct debug_info *debug_info_new(Dwarf *dwarf, const struct elf_file *file,
                                  struct split_files *split, struct symbol_index *symbols,
                                  GStringChunk *strings);
void debug_info_free(struct debug_info *info);

// Like binary_resolve, but the last frame has no name if DWARF gives it none.
unsigned debug_info_resolve(struct debug_info *info, uint64_t addr,
                            struct source_frame frames[BINARY_MAX_INLINE_DEPTH]);
