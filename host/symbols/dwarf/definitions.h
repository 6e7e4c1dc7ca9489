// Which names have a function body in the source. An alias has none. A function that the linker has
// folded into another keeps its entry, though that has no address any more.
#pragma once

#include "host/symbols/dwarf/split_files.h"

// Returns a set of the plain and the mangled names, which live as long as the arguments, or NULL if
// a split file is missing. It reads every unit.
GHashTable *definitions_read(Dwarf *dwarf, struct split_files *split);
