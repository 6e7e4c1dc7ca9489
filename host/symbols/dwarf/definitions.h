// Which names have a function body in the source. An alias has none. A function that the linker has
// folded into another keeps its entry, though that has no address any more.
#pragma once

#include "host/symbols/dwarf/split_files.h"
#include "host/symbols/elf/file_set.h"

// Returns a set of the plain and the mangled names, which live as long as the arguments. Returns
// NULL if a folded function could be missing from it: one in a lost split file, or in a file that
// was compiled without -g. It reads every unit.
GHashTable *definitions_read(const struct file_set *files, Dwarf *dwarf, struct split_files *split);

// Whether the linker that made the file can fold at all.
bool definitions_may_be_folded(const struct elf_file *file);
