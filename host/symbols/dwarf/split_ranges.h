// The addresses of an entry in a split unit: what dwarf_ranges gives for other entries.
#pragma once

#include "host/symbols/dwarf/split_unit.h"

struct split_ranges {
    const struct split_unit *unit;
    struct range single; // of an entry without a list, until it is taken
    struct cursor list;
    uint64_t base_addr;
};

struct split_ranges split_ranges_of(const struct split_unit *unit, Dwarf_Die *die);

// Takes one step, which may yield an empty range. Returns false at the end.
bool split_ranges_next(struct split_ranges *ranges, struct range *range);
