// Guesses where functions start, in code that has neither symbols nor unwind tables.
#pragma once

#include "host/base/range_map.h"
#include "host/unwind/rules/arch.h"

// Adds a range of one byte for each. See `find_starts` in host/base/architecture.h.
bool starts_find(const struct arch *arch, struct cursor code, uint64_t addr,
                 const struct range_map *pointers, struct range_map *starts);
