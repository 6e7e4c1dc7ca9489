// The extents of functions according to .eh_frame, which survives stripping.
#pragma once

#include "host/symbols/elf/elf_file.h"

// Fills and seals `functions` with one range per FDE, whose value is its start. libdw offers only
// the extents of rows within an FDE.
void eh_frame_read_functions(const struct elf_file *file, struct range_map *functions);
