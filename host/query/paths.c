#include "host/query/paths.h"

#include <string.h>

#include "proto/arena.h"

struct path_store {
    struct arena arena;
    GHashTable *pieces; // the blocks, and the lists of them
    GPtrArray *blocks;  // of the path that is being added
};

struct piece {
    const void *bytes;
    size_t size; // a multiple of 4
};

static guint hash_piece(const void *key)
{
    const struct piece *piece = key;
    uint64_t hash = 0;
    for (size_t at = 0; at < piece->size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)piece->bytes + at, sizeof word);
        hash = (hash + word + 1) * 0x9e3779b97f4a7c15;
    }
    return hash >> 32;
}

static gboolean are_equal(const void *a, const void *b)
{
    const struct piece *first = a, *second = b;
    return first->size == second->size && memcmp(first->bytes, second->bytes, first->size) == 0;
}

struct path_store *path_store_new(void)
{
    struct path_store *store = g_new0(struct path_store, 1);
    store->pieces = g_hash_table_new(hash_piece, are_equal);
    store->blocks = g_ptr_array_new();
    return store;
}

void path_store_free(struct path_store *store)
{
    if (!store)
        return;
    g_ptr_array_unref(store->blocks);
    g_hash_table_unref(store->pieces);
    arena_release(&store->arena);
    g_free(store);
}

static const void *intern(struct path_store *store, const void *bytes, size_t size)
{
    struct piece *piece = g_hash_table_lookup(store->pieces, &(struct piece){bytes, size});
    if (!piece) {
        piece = arena_alloc(&store->arena, sizeof *piece + size);
        *piece = (struct piece){memcpy(piece + 1, bytes, size), size};
        g_hash_table_add(store->pieces, piece);
    }
    return piece->bytes;
}

struct path path_store_add_reversed(struct path_store *store, GArray *steps)
{
    uint32_t *all = (uint32_t *)(void *)steps->data, length = steps->len;
    if (!length)
        return (struct path){0};
    for (uint32_t i = 0, j = length - 1; i < j; i++, j--) {
        uint32_t step = all[i];
        all[i] = all[j];
        all[j] = step;
    }
    g_ptr_array_set_size(store->blocks, 0);
    for (uint32_t i = 0; i < length; i += PATH_BLOCK_STEPS)
        g_ptr_array_add(
            store->blocks,
            (void *)intern(store, all + i, MIN(length - i, PATH_BLOCK_STEPS) * sizeof *all));
    return (struct path){length,
                         intern(store, store->blocks->pdata, store->blocks->len * sizeof(void *))};
}

uint32_t path_shared_length(struct path a, struct path b)
{
    uint32_t most = MIN(a.length, b.length), shared = 0;
    while (shared < most &&
           a.blocks[shared / PATH_BLOCK_STEPS] == b.blocks[shared / PATH_BLOCK_STEPS])
        shared += PATH_BLOCK_STEPS;
    while (shared < most && path_step(a, shared) == path_step(b, shared))
        shared++;
    return MIN(shared, most);
}
