// Names what threads wait on: a global by its variable, and any other by its kind and its waiter.
#pragma once

#include "host/finalize/sources/wait_sites.h"

struct sync_objects;

struct sync_objects *sync_objects_new(struct builder *builder);
void sync_objects_free(struct sync_objects *objects);

struct sync_clues {
    struct wait_site site;
    uint32_t kernel_stack; // or 0
    bool is_futex;         // known without that
    const char *variable;  // that the call's first argument points into, or NULL
    uint64_t offset;
};

// Returns a label, which gets its texts from sync_objects_name.
uint32_t sync_objects_find(struct sync_objects *objects, const struct sync_clues *clues);

// When the kernel's functions have their names.
void sync_objects_name(struct sync_objects *objects);
