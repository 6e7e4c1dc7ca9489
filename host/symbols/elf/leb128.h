// DWARF's signed counterpart of cursor_varint.
#pragma once

#include "proto/cursor.h"

// Returns the number in two's complement, so that adding it wraps instead of overflowing.
static inline uint64_t leb128_read_signed(struct cursor *cursor)
{
    size_t before = cursor->left;
    uint64_t value = cursor_varint(cursor);
    size_t bits = 7 * (before - cursor->left);
    if (bits > 0 && bits < 64 && value >> (bits - 1))
        value |= UINT64_MAX << bits;
    return value;
}
