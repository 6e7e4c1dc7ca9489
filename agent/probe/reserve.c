#include "agent/probe/reserve.h"

// It takes its own first page, so that a child of fork finds one of its parent's own empty.
struct pool {
    volatile size_t used_bytes;
    size_t size_bytes;
};

static struct pool *volatile pools[2];

void reserve_fill(enum reserve_size size)
{
    // Once, though a library may try a filter many times.
    static enum reserve_size last_size;
    if (size == RESERVE_LARGE && last_size == size)
        return;
    last_size = size;
    for (int is_own = 0; is_own < 2; is_own++) {
        size_t size_bytes = (size_t)size * (is_own ? 3 << 20 : 512 << 10);
        struct pool *pool = is_own ? system_map_own(size_bytes) : system_map(size_bytes, -1);
        if (!pool)
            continue;
        *pool = (struct pool){system_page_bytes, size_bytes};
        machine_fence();
        pools[is_own] = pool;
    }
}

void *reserve_take(struct link *link, size_t size_bytes, bool is_own)
{
    size_bytes = (size_bytes + system_page_bytes - 1) & -system_page_bytes;
    struct pool *pool = pools[is_own];
    for (size_t used; pool && (used = pool->used_bytes) + size_bytes <= pool->size_bytes;)
        if (MACHINE_SWAP(&pool->used_bytes, used, used + size_bytes))
            return (char *)pool + used;
    link_ask(link);
    return is_own ? system_map_own(size_bytes) : system_map(size_bytes, -1);
}
