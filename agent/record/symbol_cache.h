// Keeps the kernel's names in a file until the next boot. Having the kernel print them is most of
// what a short run costs: seconds, on a slow board.
#pragma once

#include "agent/record/symbol_store.h"

// What the names depend on.
struct symbol_cache_key {
    char boot_id[40];
    uint64_t text_addr; // 0 while the kernel hides its addresses
    int64_t device_events;
};

// Takes only a file that this user has written for that key.
bool symbol_cache_load(struct symbol_store *store, const char *dir,
                       const struct symbol_cache_key *key);

// Does nothing where that would take a noticeable part of the free space.
void symbol_cache_save(const struct symbol_store *store, const char *dir,
                       const struct symbol_cache_key *key);
