// Looks up rules in one ELF file's .eh_frame, by the sorted table in .eh_frame_hdr.
#pragma once

#include "agent/os/elf_layout.h"
#include "agent/walk/cfi.h"
#include "agent/walk/file_cache.h"

// All zeros at first, but for `frames`.
struct frame_table {
    struct arch_frames frames;
    bool is_read;
    uint32_t count;       // of functions
    uint64_t head_offset; // of .eh_frame_hdr, from which all its addresses count
    uint64_t code_bias;   // from an offset of code to such an address
    uint64_t common_offset;
    struct cfi_common common; // the last one used
};

// The rule for the instruction at an offset in the ELF file.
struct frame_rule frame_table_find(struct frame_table *table, struct cached_file *file,
                                   const struct elf_layout *layout, uint64_t offset);
