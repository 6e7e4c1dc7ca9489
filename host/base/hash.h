// Hashes of 64 bits, for what must be recognised in another process or another profile.
#pragma once

#include <stdint.h>

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    hash = (hash * UINT64_C(0xff51afd7ed558ccd) + number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = hash_number(hash, (unsigned char)*text);
    while (*text++);
    return hash;
}
