// Codes a chain of return addresses: how many of the thread's last ones go, and then each new one
// given its caller. A call site leads to few others, so most take half a byte.
#include <string.h>
#include <sys/param.h>

#include "proto/codec_state.h"

// Those below these are places among a caller's callees.
enum {
    NIBBLE_KNOWN = CODEC_CALLEES, // a reference follows
    NIBBLE_NEW,                   // a literal follows
    NIBBLE_LEAF,                  // the same, and it is the PC
    NIBBLE_MORE = 15,             // of the count
};

// A sample's first is in the low half of a new byte.
struct nibbles {
    bool is_half;
    uint8_t byte;
};

static void put_nibble(struct nibbles *state, struct buffer *out, unsigned nibble)
{
    if (state->is_half)
        out->bytes[out->size - 1] |= nibble << 4;
    else
        buffer_append_varint(out, nibble);
    state->is_half = !state->is_half;
}

static unsigned get_nibble(struct nibbles *state, struct cursor *in)
{
    state->byte = state->is_half ? state->byte >> 4 : cursor_uint(in, 1);
    state->is_half = !state->is_half;
    return state->byte & 15;
}

// Most likely a place in the function that the caller calls. Literals are distances from it.
static uint64_t nearby_addr(const struct codec *codec, uint16_t caller)
{
    uint16_t reference = codec->callers[caller].callees[0] ?: caller;
    return codec->callers[caller].leaf_addr ?: reference ? codec->values[reference - 1] : 0;
}

static void move_to_front(uint16_t *callees, unsigned place, uint16_t callee)
{
    for (place = MIN(place, CODEC_CALLEES - 1); place; place--)
        callees[place] = callees[place - 1];
    callees[0] = callee;
}

// A chain never meets a full dictionary on its way.
static uint16_t *begin_chain(struct codec *codec, struct codec_thread *thread)
{
    codec_make_room(codec, SNAPSHOT_MAX_CHAIN);
    codec->has_callers = true;
    return BUFFER_ITEMS(&thread->chain, uint16_t);
}

void codec_put_chain(struct codec *codec, struct codec_thread *thread, const struct snapshot *user,
                     struct buffer columns[COLUMN_COUNT])
{
    const uint16_t *old = begin_chain(codec, thread);
    size_t old_count = BUFFER_COUNT(&thread->chain, uint16_t), kept = 0, at = user->chain_count - 1;
    for (; at && kept < old_count && codec->values[old[kept] - 1] == user->chain[at]; at--)
        kept++;
    // The application has had the processor's cache since the last samples.
    for (size_t i = 1; i <= at; i++) {
        uint16_t likely = codec->buckets[codec_hash(user->chain[i])];
        __builtin_prefetch(&codec->values[likely]);
        __builtin_prefetch(&codec->callers[likely]);
    }
    struct nibbles nibbles = {0};
    struct buffer *out = &columns[COLUMN_STACK], *literals = &columns[COLUMN_LITERALS];
    size_t dropped = old_count - kept;
    for (; dropped >= NIBBLE_MORE; dropped -= NIBBLE_MORE)
        put_nibble(&nibbles, out, NIBBLE_MORE);
    put_nibble(&nibbles, out, dropped);

    uint16_t caller = kept ? old[kept - 1] : 0;
    thread->chain.size = kept * sizeof caller;
    uint16_t *next = (void *)buffer_reserve(&thread->chain, at * sizeof caller);
    for (thread->chain.size += at * sizeof caller; at; at--) {
        uint64_t addr = user->chain[at];
        uint16_t *reference = codec_bucket(codec, addr), *callees = codec->callers[caller].callees;
        unsigned place = *reference ? 0 : NIBBLE_NEW;
        while (place < CODEC_CALLEES && callees[place] != *reference)
            place++;
        put_nibble(&nibbles, out, place);
        if (place == NIBBLE_KNOWN)
            buffer_append_varint(&columns[COLUMN_REGISTERS], *reference);
        if (place == NIBBLE_NEW) {
            buffer_append_varint(literals, zigzag(addr - nearby_addr(codec, caller)));
            codec->values[codec->value_count++] = addr;
            *reference = codec->value_count;
        }
        move_to_front(callees, place, *next++ = caller = *reference);
    }
    put_nibble(&nibbles, out, NIBBLE_LEAF);
    buffer_append_varint(literals, zigzag(*user->chain - nearby_addr(codec, caller)));
    codec->callers[caller].leaf_addr = *user->chain;
}

// Returns 0 if the input is malformed.
static uint16_t get_callee(struct codec *codec, struct cursor *columns, uint16_t caller,
                           unsigned nibble)
{
    if (nibble < CODEC_CALLEES)
        return codec->callers[caller].callees[nibble];
    if (nibble == NIBBLE_NEW) {
        uint64_t distance = unzigzag(cursor_varint(&columns[COLUMN_LITERALS]));
        codec->values[codec->value_count] = nearby_addr(codec, caller) + distance;
        return ++codec->value_count;
    }
    uint64_t reference = nibble == NIBBLE_KNOWN ? cursor_varint(&columns[COLUMN_REGISTERS]) : 0;
    return reference <= codec->value_count ? reference : 0;
}

bool codec_get_chain(struct codec *codec, struct codec_thread *thread,
                     struct cursor columns[COLUMN_COUNT], struct snapshot *user)
{
    const uint16_t *old = begin_chain(codec, thread);
    struct nibbles nibbles = {0};
    struct cursor *in = &columns[COLUMN_STACK];
    size_t count = BUFFER_COUNT(&thread->chain, uint16_t);
    for (unsigned dropped = NIBBLE_MORE; dropped == NIBBLE_MORE; count -= dropped)
        if ((dropped = get_nibble(&nibbles, in)) > count)
            return false;

    uint16_t caller = count ? old[count - 1] : 0;
    thread->chain.size = count * sizeof caller;
    for (unsigned nibble; (nibble = get_nibble(&nibbles, in)) != NIBBLE_LEAF;) {
        uint16_t callee = ++count < SNAPSHOT_MAX_CHAIN && !in->failed
                              ? get_callee(codec, columns, caller, nibble)
                              : 0;
        if (!callee)
            return false;
        move_to_front(codec->callers[caller].callees, nibble, callee);
        buffer_append(&thread->chain, &callee, sizeof callee);
        caller = callee;
    }
    codec->scratch.size = 0;
    uint64_t *chain = (void *)buffer_reserve(&codec->scratch, (count + 1) * sizeof *chain);
    *chain = nearby_addr(codec, caller) + unzigzag(cursor_varint(&columns[COLUMN_LITERALS]));
    codec->callers[caller].leaf_addr = *chain;
    for (size_t i = 0; i < count; i++)
        chain[count - i] = codec->values[BUFFER_ITEMS(&thread->chain, uint16_t)[i] - 1];
    user->chain = chain;
    user->chain_count = count + 1;
    return true;
}
