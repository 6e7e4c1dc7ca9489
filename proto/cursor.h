// A bounds-checked reader for bytes from outside. A read past the end returns zeros and sets
// `failed`, which stays set, so a caller may read a whole record and check once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool big_endian;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size, bool big_endian)
{
    return (struct cursor){.next = bytes, .left = size, .big_endian = big_endian};
}

// Returns the next `size` bytes, or NULL.
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        return NULL;
    }
    const uint8_t *bytes = cursor->next;
    if (size) {
        cursor->next += size;
        cursor->left -= size;
    }
    return bytes;
}

// Reads an unsigned integer of 1 to 8 bytes.
static inline uint64_t cursor_uint(struct cursor *cursor, unsigned size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    for (unsigned i = 0; bytes && i < size; i++)
        value = value << 8 | bytes[cursor->big_endian ? i : size - 1 - i];
    return value;
}

// Takes the next `size` bytes only if they have that value.
static inline bool cursor_take_if(struct cursor *cursor, unsigned size, uint64_t value)
{
    struct cursor ahead = *cursor;
    if (cursor_uint(&ahead, size) != value || ahead.failed)
        return false;
    *cursor = ahead;
    return true;
}

// Reads an unsigned LEB128 number, which is also protobuf's varint.
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_uint(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}
