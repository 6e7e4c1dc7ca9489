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

// arm64's calls travel with absolute targets, so that those of one function are alike. `sign` is 1
// to pack, and -1 to unpack.
static inline void packed_convert_calls(uint8_t *bytes, uint32_t size, int sign)
{
    for (uint32_t i = 0; i < size / 4; i++, bytes += 4) {
        if (bytes[3] >> 2 != 0x25)
            continue;
        uint32_t sum = sign * i;
        for (int j = 0; j < 4; j++, sum >>= 8)
            bytes[j] = sum += bytes[j];
        bytes[3] = 0x25 << 2 | (bytes[3] & 3);
    }
}
