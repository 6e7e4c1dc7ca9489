// What the dynamic loader is told about a file, which survives the removal of section headers.
#pragma once

#include "host/symbols/elf/elf_file.h"

// The value of the first entry with that DT_ tag, or 0.
uint64_t dynamic_value(const struct elf_file *file, uint64_t tag);

// How many entries the dynamic symbol table has. Only the hash tables tell.
uint64_t dynamic_symbol_count(const struct elf_file *file);
