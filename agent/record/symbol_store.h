// The kernel's functions from /proc/kallsyms, kept compressed at about a third of their size.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "proto/buffer.h"

// All zeros is empty.
struct symbol_store {
    struct buffer blocks, packed;
};

void symbol_store_release(struct symbol_store *store);

// Adds the next few lines of the file. Returns whether there may be more.
bool symbol_store_read(struct symbol_store *store, FILE *file);

struct stored_symbol {
    uint64_t addr, size_bytes;
    bool is_last;   // of its module, so that its size is a guess
    char text[256]; // its name, and for a module's "\t[MODULE]"
};

// The function that holds an address.
bool symbol_store_find(const struct symbol_store *store, uint64_t addr,
                       struct stored_symbol *symbol);
