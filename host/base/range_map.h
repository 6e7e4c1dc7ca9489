// Maps address ranges to numbers. Fill it, seal it, then look up.
#pragma once

#include <glib.h>
#include <stdint.h>

struct range {
    uint64_t start, end; // the end is exclusive
    uint64_t value;
};

// All zeros is an empty map.
struct range_map {
    GArray *ranges;
};

void range_map_clear(struct range_map *map);

// Empty and reversed ranges are ignored.
void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint64_t value);

// Cuts the ranges into disjoint pieces. Where they overlap, the one that starts last wins, then
// the shorter, then the one added first.
void range_map_seal(struct range_map *map);

// The piece that holds `addr`, or NULL.
const struct range *range_map_find(const struct range_map *map, uint64_t addr);

// The last piece that starts at or before `addr`, or NULL.
const struct range *range_map_last_started(const struct range_map *map, uint64_t addr);

// The widest range around `addr` within which no piece starts or ends. Its value means nothing.
struct range range_map_bounds(const struct range_map *map, uint64_t addr);
