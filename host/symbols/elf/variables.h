// The global variables of a binary, from its symbol tables.
#pragma once

#include "host/symbols/elf/file_set.h"

struct variables;

// `files` and `strings` must outlive it.
struct variables *variables_new(const struct file_set *files, GStringChunk *strings);
void variables_free(struct variables *variables);

// The name of the one that holds `addr`, or NULL. Gives how far into it that is.
const char *variables_find(struct variables *variables, uint64_t addr, uint64_t *offset);
