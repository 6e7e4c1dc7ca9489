// Keeps many long lists of numbers, such as the frames of stacks. A list is cut into blocks, and
// equal blocks are kept once, so lists that begin alike cost little more than their ends.
#pragma once

#include <stdint.h>

#include "host/base/autoptr.h"

enum {
    PATH_BLOCK_STEPS = 32
};

struct path {
    uint32_t length;
    const uint32_t *const *blocks; // the same address for equal paths of one store
};

struct path_store;

struct path_store *path_store_new(void);
void path_store_free(struct path_store *store);
DEFINE_OWNED(path_store)

// Keeps an array of uint32_t, last element first, which it reverses in place. So the frames that
// query_frames gives make a path from the outermost caller. It lives as long as the store.
struct path path_store_add_reversed(struct path_store *store, GArray *steps);

static inline uint32_t path_step(struct path path, uint32_t index)
{
    return path.blocks[index / PATH_BLOCK_STEPS][index % PATH_BLOCK_STEPS];
}

// How many steps two paths of one store have in common at their start.
uint32_t path_shared_length(struct path a, struct path b);
