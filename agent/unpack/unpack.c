// sonde-unpack: writes the agent that is appended to it to standard output. A target need not have
// any decompressor, and liblzma's would be several times this size. The host checks the outcome.
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "proto/packed.h"

enum {
    POSITIONS = 1 << PACKED_POSITION_BITS,
    STATES = 12,
    LITERAL_STATES = 7, // the first, which follow a literal
    FIRST_DIRECT_SLOT = 14,
    ODDS_BITS = 11,
};

// The chance that a bit is 0, less a half, so that all start at zero.
typedef int16_t odds;

struct length_odds {
    odds is_long[2], low[2][POSITIONS][8], high[256];
};

static struct {
    odds is_match[STATES][POSITIONS], is_repeat[STATES], is_older[3][STATES],
        is_longer[STATES][POSITIONS];
    odds slots[4][64], near_bits[128], last_bits[16];
    struct length_odds lengths[2];
    odds literals[POSITIONS << PACKED_CONTEXT_BITS][3 * 256];
} model;

static uint8_t packed[PACKED_MAX_BYTES], unpacked[PACKED_MAX_BYTES];
static uint32_t next, range = UINT32_MAX, code;

static void take_byte(void)
{
    code = code << 8 | packed[next++ % sizeof packed];
}

// Without `chance`, both are as likely.
static unsigned take_bit(odds *chance)
{
    if (range < 1 << 24) {
        range <<= 8;
        take_byte();
    }
    unsigned of_zero = chance ? *chance + (1 << ODDS_BITS) / 2 : 0;
    uint32_t bound = chance ? (range >> ODDS_BITS) * of_zero : range >> 1;
    unsigned bit = code >= bound;
    code -= bit ? bound : 0;
    range = bit && chance ? range - bound : bound;
    if (chance)
        *chance += bit ? -(of_zero >> 5) : ((1 << ODDS_BITS) - of_zero) >> 5;
    return bit;
}

// Each bit's chance depends on those before it.
static unsigned take_bits(odds *tree, unsigned count, int is_lowest_first)
{
    unsigned node = 1, reversed = 0;
    for (unsigned i = 0; i < count; i++) {
        node = node << 1 | take_bit(&tree[node]);
        reversed |= (node & 1) << i;
    }
    return is_lowest_first ? reversed : node - (1 << count);
}

// After a match, the byte that would have continued it is a guess, for as long as it holds.
static uint8_t take_literal(odds *tree, int has_guess, unsigned guess)
{
    unsigned node = 1;
    for (; node < 256; guess <<= 1) {
        unsigned guessed = guess >> 7 & 1;
        node = node << 1 | take_bit(&tree[node + (has_guess ? 256 + 256 * guessed : 0)]);
        has_guess &= (node & 1) == guessed;
    }
    return node;
}

static unsigned take_length(struct length_odds *lengths, unsigned position)
{
    for (unsigned i = 0; i < 2; i++)
        if (!take_bit(&lengths->is_long[i]))
            return 2 + 8 * i + take_bits(lengths->low[i][position], 3, 0);
    return 18 + take_bits(lengths->high, 8, 0);
}

// Less 1.
static uint32_t take_distance(unsigned length)
{
    unsigned slot = take_bits(model.slots[length < 5 ? length - 2 : 3], 6, 0);
    if (slot < 4)
        return slot;
    unsigned count = slot / 2 - 1;
    uint32_t distance = (2 | (slot & 1)) << count;
    if (slot < FIRST_DIRECT_SLOT)
        return distance + take_bits(model.near_bits + distance - slot, count, 1);
    while (count-- > 4)
        distance += take_bit(NULL) << count;
    return distance + take_bits(model.last_bits, 4, 1);
}

// Returns its length, and moves its distance to the front of the last four.
static unsigned take_match(unsigned *state, uint32_t distances[4], unsigned position)
{
    unsigned is_repeat = take_bit(&model.is_repeat[*state]), age = is_repeat ? 0 : 3;
    while (age < 3 && take_bit(&model.is_older[age][*state]))
        age++;
    unsigned length = !age && !take_bit(&model.is_longer[*state][position])
                          ? 1
                          : take_length(&model.lengths[is_repeat], position);
    uint32_t distance = is_repeat ? distances[age] : take_distance(length);
    for (; age; age--)
        distances[age] = distances[age - 1];
    distances[0] = distance;
    *state = *state < LITERAL_STATES ? 7 + is_repeat + (length == 1) : 10 + is_repeat;
    return length;
}

static void unpack(uint32_t size)
{
    uint32_t distances[4] = {0};
    for (int i = 0; i < 5; i++)
        take_byte();
    for (unsigned done = 0, state = 0; done < size;) {
        unsigned position = done % POSITIONS;
        if (take_bit(&model.is_match[state][position])) {
            for (unsigned left = take_match(&state, distances, position); left && done < size;
                 left--, done++)
                unpacked[done] = unpacked[(done - distances[0] - 1) % sizeof unpacked];
            continue;
        }
        unsigned context = position << PACKED_CONTEXT_BITS |
                           unpacked[(done - 1) % sizeof unpacked] >> (8 - PACKED_CONTEXT_BITS);
        unpacked[done] = take_literal(model.literals[context], state >= LITERAL_STATES,
                                      unpacked[(done - distances[0] - 1) % sizeof unpacked]);
        done++;
        state = state < 4 ? 0 : state < 10 ? state - 3 : state - 6;
    }
}

static uint32_t number_at(uint32_t offset)
{
    uint32_t number = 0;
    for (int i = 3; i >= 0; i--)
        number = number << 8 | packed[offset + i];
    return number;
}

int main(int argc, char **argv)
{
    ssize_t end =
        argc ? read(open(argv[0], O_RDONLY), packed, sizeof packed) - PACKED_TRAILER_BYTES : -1;
    uint32_t size = end < 0 ? 0 : number_at(end + 4) % sizeof unpacked;
    next = size ? end - number_at(end) : 0;
    unpack(size);
    packed_convert_calls(arch.packed_calls, unpacked, size, -1);
    for (ssize_t done = 0, written; done < (ssize_t)size; done += written)
        if ((written = write(STDOUT_FILENO, unpacked + done, size - done)) <= 0)
            return 1;
    return 0;
}
