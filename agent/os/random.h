// Random numbers that need only be unrelated to what the application does.
#pragma once

#include <stdint.h>

// Any value of `*state` will do.
static inline uint32_t random_below(uint32_t *state, uint32_t limit)
{
    uint32_t mixed = *state += 0x9e3779b9;
    mixed = (mixed ^ mixed >> 16) * 0x85ebca6b;
    mixed = (mixed ^ mixed >> 13) * 0xc2b2ae35;
    return (uint64_t)(mixed ^ mixed >> 16) * limit >> 32;
}
