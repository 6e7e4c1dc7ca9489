#include "proto/codec_state.h"

// Nearer than this, a distance is no longer than a new dictionary entry.
#define POINTER_REACH_BYTES (UINT64_C(1) << 24)

// Writes the value's reference, or 0 and the value itself.
static void put_value(struct codec *codec, struct buffer *columns, enum codec_column column,
                      uint64_t value)
{
    if (codec->value_count == DICTIONARY_SIZE)
        codec_make_room(codec, 1);
    uint16_t *reference = codec_bucket(codec, value);
    buffer_append_varint(&columns[column], *reference);
    if (!*reference) {
        codec->values[codec->value_count++] = value;
        *reference = codec->value_count;
        buffer_append_varint(&columns[COLUMN_LITERALS], zigzag(value - codec->literal));
        codec->literal = value;
    }
}

static void put_edit(struct buffer *out, enum edit kind, uint64_t count)
{
    buffer_append_varint(out, count << 2 | kind);
}

static void put_word(struct codec *codec, struct buffer *columns, enum codec_column column,
                     const struct word_list *list, uint64_t next_addr,
                     const struct stack_word *word)
{
    uint64_t gap = (word->addr - next_addr) >> list->slot_shift;
    uint64_t distance = zigzag(word->value - pointer_base(list, word->addr));
    if (distance < 2 * POINTER_REACH_BYTES) {
        put_edit(&columns[column], EDIT_POINTER, gap);
        buffer_append_varint(&columns[column], distance);
    } else {
        put_edit(&columns[column], EDIT_VALUE, gap);
        put_value(codec, columns, column, word->value);
    }
}

static void put_list(struct codec *codec, struct buffer *columns, enum codec_column column,
                     const struct word_list *list, struct buffer *previous,
                     const struct stack_word *words, size_t count)
{
    const struct stack_word *old = BUFFER_ITEMS(previous, struct stack_word);
    size_t old_count = BUFFER_COUNT(previous, struct stack_word), at = 0, kept = 0;
    struct buffer *out = &columns[column];
    uint64_t next_addr = list->first_addr;
    while (at < old_count && old[at].addr < next_addr)
        at++;
    for (size_t i = 0; i < count; i++) {
        size_t dropped = 0;
        for (; at < old_count && old[at].addr < words[i].addr; at++)
            dropped++;
        bool same_slot = at < old_count && old[at].addr == words[i].addr;
        bool same = same_slot && old[at].value == words[i].value;
        at += same_slot;
        if (kept && (dropped || !same)) {
            put_edit(out, EDIT_KEEP, kept);
            kept = 0;
        }
        // A new word drops the old ones below it by itself.
        if (!same)
            put_word(codec, columns, column, list, next_addr, &words[i]);
        else if (dropped)
            put_edit(out, EDIT_DROP, dropped);
        kept += same;
        next_addr = words[i].addr + (1u << list->slot_shift);
    }
    if (at < old_count) {
        if (kept)
            put_edit(out, EDIT_KEEP, kept);
        put_edit(out, EDIT_DROP, old_count - at);
    }
    put_edit(out, EDIT_KEEP, 0);
    previous->size = 0;
    buffer_append(previous, words, count * sizeof *words);
}

static void put_user(struct codec *codec, struct codec_thread *thread, const struct snapshot *user,
                     struct buffer *columns)
{
    // The application has had the processor's cache since the last samples.
    for (uint32_t i = 0; i < user->word_count; i++)
        __builtin_prefetch(&codec->values[codec->buckets[codec_hash(user->words[i].value)]]);
    buffer_append_varint(&columns[COLUMN_REGISTERS], zigzag(user->sp - thread->sp));
    thread->sp = user->sp;

    struct stack_word registers[SNAPSHOT_MAX_REGISTERS];
    size_t count = 0;
    for (uint64_t left = user->known_registers; left; left &= left - 1) {
        unsigned number = __builtin_ctzll(left);
        registers[count++] = (struct stack_word){number, user->registers[number]};
    }
    struct word_list list = register_list(user);
    put_list(codec, columns, COLUMN_REGISTERS, &list, &thread->registers, registers, count);
    list = stack_list(user);
    put_list(codec, columns, COLUMN_STACK, &list, &thread->stack, user->words, user->word_count);
}

void codec_encode(struct codec *codec, const struct sample *sample,
                  struct buffer columns[COLUMN_COUNT])
{
    struct codec_thread *thread = &codec->threads[sample->tid % CODEC_THREAD_SLOTS];
    unsigned word_size = sample->user.word_size;
    bool is_chain = sizeof(long) == 8 && word_size && sample->user.chain_count;
    bool fresh = !thread->used || thread->tid != sample->tid || thread->word_size != word_size;
    if (fresh)
        codec_thread_start(codec, thread, sample->tid, word_size);
    unsigned head = (sample->tid != codec->tid ? HEAD_NEW_TID : 0) |
                    (sample->cpu != thread->cpu ? HEAD_NEW_CPU : 0) | (fresh ? HEAD_FRESH : 0) |
                    (sample->kernel_count ? HEAD_KERNEL : 0) |
                    (sample->period != thread->period ? HEAD_NEW_PERIOD : 0) |
                    (sample->overruns ? HEAD_OVERRUNS : 0) |
                    (is_chain ? HEAD_CHAIN : word_size / 4) << HEAD_WORD_SHIFT;
    buffer_append_varint(&columns[COLUMN_TASK], head);
    if (head & HEAD_NEW_TID)
        buffer_append_varint(&columns[COLUMN_TASK], zigzag((uint64_t)sample->tid - codec->tid));
    if (head & HEAD_NEW_CPU)
        buffer_append_varint(&columns[COLUMN_TASK], sample->cpu);
    if (head & HEAD_OVERRUNS)
        buffer_append_varint(&columns[COLUMN_TASK], sample->overruns);
    if (head & HEAD_NEW_PERIOD)
        buffer_append_varint(&columns[COLUMN_TASK], sample->period);
    codec->tid = sample->tid;
    thread->period = sample->period;
    thread->cpu = sample->cpu;

    uint64_t time_us = sample->time_ns / 1000, step_us = time_us - thread->time_us;
    buffer_append_varint(&columns[COLUMN_TIME], zigzag(step_us - thread->step_us));
    codec->time_us = thread->time_us = time_us;
    thread->step_us = step_us;

    if (sample->kernel_count)
        buffer_append_varint(&columns[COLUMN_KERNEL], sample->kernel_count);
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        put_value(codec, columns, COLUMN_KERNEL, sample->kernel_addrs[i]);
    if (is_chain)
        codec_put_chain(codec, thread, &sample->user, columns);
    else if (word_size)
        put_user(codec, thread, &sample->user, columns);
}
