// Runs a unit's line number program.
//
// libdw can too, but it sorts the rows of all sequences together. A function that the linker
// discarded keeps its sequence, moved to address 0, and if it was larger than the headers of a
// position-independent file its rows end up among those of live code.
#pragma once

#include <elfutils/libdw.h>

#include "host/symbols/elf/elf_file.h"

struct line_position {
    uint32_t file_number, line;
};

// Fills and seals `rows` from the table at `offset` in the .debug_line of `file`, which libdw must
// have opened. Keeps the sequences that start in the file's code, up to the first damage.
void line_table_read(const struct elf_file *file, uint64_t offset, struct range_map *rows);

bool line_table_find(const struct range_map *rows, uint64_t addr, struct line_position *position);
