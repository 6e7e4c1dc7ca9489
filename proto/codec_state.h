// What the encoder and the decoder both remember. Private to the codec.
#pragma once

#include "proto/codec.h"

enum {
    CODEC_THREAD_SLOTS = 1024, // threads that share a slot start afresh each time
    DICTIONARY_SIZE = 1 << 15, // a full dictionary starts afresh
    DICTIONARY_BUCKETS = 2 * DICTIONARY_SIZE,
};

// The flags at the head of a sample.
enum {
    HEAD_NEW_TID = 1 << 0,
    HEAD_NEW_CPU = 1 << 1,
    HEAD_FRESH = 1 << 2, // forget this thread's earlier samples
    HEAD_KERNEL = 1 << 3,
    HEAD_OVERRUNS = 1 << 4,
    HEAD_WORD_SHIFT = 5, // two bits: the word size divided by 4, or HEAD_CHAIN
    HEAD_CHAIN = 3,      // of a 64-bit task
    HEAD_NEW_PERIOD = 1 << 7,
};

// A list of words is sent as edits of the thread's previous list. An edit is `count << 2 | kind`.
enum edit {
    EDIT_VALUE,   // a word `count` slots after the last; a dictionary reference follows
    EDIT_POINTER, // the same, and its distance from its slot (or SP, for a register) follows
    EDIT_KEEP,    // `count` old words stay; 0 keeps all the rest and ends the list
    EDIT_DROP,    // `count` old words go
};

struct codec_thread {
    uint32_t tid, cpu, period;
    unsigned word_size;
    bool used;
    uint64_t time_us, step_us, sp;
    struct buffer registers, stack; // of struct stack_word; a register's `addr` is its number
    struct buffer chain;            // its last return addresses as references, outermost first
};

enum {
    CODEC_CALLEES = 12
};

// What has followed one return address in chains, on the way to the leaf.
struct codec_caller {
    uint64_t leaf_addr;              // the last PC, or 0
    uint16_t callees[CODEC_CALLEES]; // references, the latest first; then zeros
};

struct codec {
    struct codec_thread threads[CODEC_THREAD_SLOTS];
    uint32_t tid;
    uint64_t time_us, literal;
    struct buffer scratch;
    uint32_t value_count;
    uint64_t values[DICTIONARY_SIZE];
    uint16_t buckets[DICTIONARY_BUCKETS]; // encoder only: index + 1
    bool has_callers;
    struct codec_caller callers[DICTIONARY_SIZE + 1]; // by reference; 0 calls the roots
};

// How the slots of one list are numbered.
struct word_list {
    uint64_t first_addr;
    unsigned slot_shift;
    uint64_t slot_count;
    bool of_registers;
    uint64_t sp;
};

static inline struct word_list register_list(const struct snapshot *user)
{
    return (struct word_list){0, 0, SNAPSHOT_MAX_REGISTERS, true, user->sp};
}

static inline struct word_list stack_list(const struct snapshot *user)
{
    unsigned shift = user->word_size == 8 ? 3 : 2;
    return (struct word_list){user->sp + (-user->sp & (user->word_size - 1)), shift,
                              SNAPSHOT_MAX_STACK_BYTES >> shift, false, user->sp};
}

// What a pointer at `addr` is sent relative to.
static inline uint64_t pointer_base(const struct word_list *list, uint64_t addr)
{
    return list->of_registers ? list->sp : addr;
}

static inline uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

static inline uint32_t codec_hash(uint64_t value)
{
    return (uint32_t)(value ^ value >> 29) * 0x9e3779b1u >> 16;
}

// The encoder's place for a value's reference, which is its index + 1. It holds 0 for a new value.
static inline uint16_t *codec_bucket(struct codec *codec, uint64_t value)
{
    uint32_t bucket = codec_hash(value);
    while (codec->buckets[bucket] && codec->values[codec->buckets[bucket] - 1] != value)
        bucket = (bucket + 1) % DICTIONARY_BUCKETS;
    return &codec->buckets[bucket];
}

// Empties the dictionary, and forgets all references, unless it has room for `count` more values.
void codec_make_room(struct codec *codec, uint32_t count);

// The decoder's result lasts until its next call.
void codec_put_chain(struct codec *codec, struct codec_thread *thread, const struct snapshot *user,
                     struct buffer columns[COLUMN_COUNT]);
bool codec_get_chain(struct codec *codec, struct codec_thread *thread,
                     struct cursor columns[COLUMN_COUNT], struct snapshot *user);

// Makes a thread's slot as if it had had no samples.
void codec_thread_start(struct codec *codec, struct codec_thread *thread, uint32_t tid,
                        unsigned word_size);
