// The names by which allocators are called.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/format.h"

struct heap_entry {
    const char *name;
    enum heap_point kind;
    bool is_operator; // of C++, which may do no more than call another entry
};

typedef bool heap_entry_lookup(void *context, const char *name, uint64_t *addr);

// Puts a binary's entries into `by_addr`. A family of names counts only if it can both allocate and
// free. The values are static.
void heap_entries_find(heap_entry_lookup *look_up, void *context, GHashTable *by_addr);
