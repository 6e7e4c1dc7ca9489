// The addresses of code that a file's data holds, such as the functions in a table of callbacks.
#pragma once

#include "host/symbols/elf/elf_file.h"

// Adds a range of one byte for each, and seals the map. Returns false if it left some out, because
// they would take too much memory, or more than `max_fetched_bytes` of a sparse file.
bool code_pointers_read(const struct elf_file *file, uint64_t max_fetched_bytes,
                        struct range_map *pointers);
