// One unit of split DWARF, from a .dwo file or a .dwp package.
//
// libdw 0.188 reads no packages, and joins a skeleton only to a file that it finds itself. So it is
// shown the unit's share of each section as a file apart, and the addresses, which stay with the
// skeleton, are decoded in split_ranges.c.
#pragma once

#include <elfutils/libdw.h>

#include "host/symbols/elf/elf_file.h"

// Members are read-only.
struct split_unit {
    struct elf_file *file;
    struct view_image *image; // what `view` reads
    Elf *view;
    Dwarf *dwarf;
    Dwarf_Die die;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    uint64_t base_addr;
    struct cursor entries;   // its .debug_info
    struct cursor addresses; // its part of the skeleton's .debug_addr
    struct cursor
        range_lists; // its .debug_rnglists, or before DWARF 5 the skeleton's .debug_ranges
};

// The ID that ties a skeleton to its split unit.
uint64_t split_unit_id(Dwarf_Die *unit);

// Returns NULL unless `file`, which is shared, has the unit that belongs to `skeleton`.
// `skeleton_file` must outlive the result.
struct split_unit *split_unit_new(struct elf_file *file, const struct elf_file *skeleton_file,
                                  Dwarf_Die *skeleton);
void split_unit_free(struct split_unit *unit);
DEFINE_OWNED(split_unit)
