#include "host/base/range_map.h"

#include <stdbool.h>

#include "host/base/address_sort.h"

static struct range *range_at(GArray *ranges, size_t index)
{
    return &g_array_index(ranges, struct range, index);
}

void range_map_clear(struct range_map *map)
{
    g_clear_pointer(&map->ranges, g_array_unref);
}

void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint64_t value)
{
    if (start >= end)
        return;
    if (!map->ranges)
        map->ranges = g_array_new(false, false, sizeof(struct range));
    struct range range = {start, end, value};
    g_array_append_val(map->ranges, range);
}

static int compare_outer_first(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

static bool is_sorted_and_disjoint(GArray *ranges)
{
    for (size_t i = 1; i < ranges->len; i++)
        if (range_at(ranges, i)->start < range_at(ranges, i - 1)->end)
            return false;
    return true;
}

// Gives the addresses from `addr` to `limit` to the ranges that are open, the latest first.
static void emit_pieces(struct range_map *pieces, GPtrArray *open, uint64_t addr, uint64_t limit)
{
    while (open->len && addr < limit) {
        const struct range *top = open->pdata[open->len - 1];
        uint64_t end = MIN(top->end, limit);
        range_map_add(pieces, addr, end, top->value);
        addr = MAX(addr, end);
        if (top->end <= limit)
            g_ptr_array_remove_index(open, open->len - 1);
    }
}

void range_map_seal(struct range_map *map)
{
    if (!map->ranges || is_sorted_and_disjoint(map->ranges))
        return;
    address_sort(map->ranges, compare_outer_first);
    if (is_sorted_and_disjoint(map->ranges))
        return;

    g_autoptr(GArray) ranges = g_steal_pointer(&map->ranges);
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    uint64_t addr = 0;
    for (size_t i = 0; i < ranges->len; i++) {
        struct range *range = range_at(ranges, i);
        if (i && compare_outer_first(range - 1, range) == 0)
            continue;
        emit_pieces(map, open, addr, range->start);
        addr = range->start;
        g_ptr_array_add(open, range);
    }
    emit_pieces(map, open, addr, UINT64_MAX);
}

// How many pieces start at or before `addr`.
static size_t count_started(const struct range_map *map, uint64_t addr)
{
    size_t low = 0, high = map->ranges ? map->ranges->len : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (range_at(map->ranges, middle)->start <= addr)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *range_map_last_started(const struct range_map *map, uint64_t addr)
{
    size_t count = count_started(map, addr);
    return count ? range_at(map->ranges, count - 1) : NULL;
}

const struct range *range_map_find(const struct range_map *map, uint64_t addr)
{
    const struct range *last = range_map_last_started(map, addr);
    return last && addr < last->end ? last : NULL;
}

struct range range_map_bounds(const struct range_map *map, uint64_t addr)
{
    size_t count = count_started(map, addr);
    const struct range *last = count ? range_at(map->ranges, count - 1) : NULL;
    if (last && addr < last->end)
        return *last;
    bool has_next = map->ranges && count < map->ranges->len;
    return (struct range){
        .start = last ? last->end : 0,
        .end = has_next ? range_at(map->ranges, count)->start : UINT64_MAX,
    };
}
