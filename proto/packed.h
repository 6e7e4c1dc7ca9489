// How an agent travels: the small program of agent/unpack, then the agent as one raw LZMA stream,
// then the stream's size and the agent's, in 4 little-endian bytes each.
#pragma once

#include <stdint.h>

enum {
    PACKED_TRAILER_BYTES = 8,
    PACKED_MAX_BYTES = 1 << 20, // of the agent
    // LZMA's parameters, which suit instructions of 4 bytes.
    PACKED_CONTEXT_BITS = 2,
    PACKED_POSITION_BITS = 2, // for literals and for matches
};

// Relative addresses travel as absolute ones, so that the calls of one function are alike.
enum packed_calls {
    PACKED_NO_CALLS,
    PACKED_ARM64_CALLS,
    PACKED_X86_CALLS,
};

static inline uint32_t packed_load(const uint8_t *bytes)
{
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static inline void packed_store(uint8_t *bytes, uint32_t word)
{
    for (int i = 0; i < 4; i++, word >>= 8)
        bytes[i] = word;
}

// BL, and ADRP, whose number of pages has its two lowest bits apart.
static inline uint32_t packed_convert_arm64(uint32_t word, uint32_t offset, int sign)
{
    if (word >> 26 == 0x25)
        return (word & 0xfc000000) | ((word + sign * (offset / 4)) & 0x3ffffff);
    if ((word & 0x9f000000) != 0x90000000)
        return word;
    uint32_t pages = ((word >> 3 & 0x1ffffc) | (word >> 29 & 3)) + sign * (offset >> 12);
    return (word & 0x9f00001f) | (pages & 3) << 29 | (pages & 0x1ffffc) << 3;
}

// `sign` is 1 to pack, and -1 to unpack.
static inline void packed_convert_calls(enum packed_calls calls, uint8_t *bytes, uint32_t size,
                                        int sign)
{
    for (uint32_t at = 0; calls == PACKED_ARM64_CALLS && at + 4 <= size; at += 4)
        packed_store(bytes + at, packed_convert_arm64(packed_load(bytes + at), at, sign));
    // What follows the opcode is taken for a call's distance if it fits in 25 bits.
    for (uint32_t at = 0; calls == PACKED_X86_CALLS && at + 5 <= size;) {
        if (bytes[at++] != 0xe8)
            continue;
        uint32_t biased = packed_load(bytes + at) + (1 << 24);
        if (biased < 1 << 25)
            packed_store(bytes + at, (biased + sign * at) % (1 << 25) - (1 << 24));
        at += 4;
    }
}
