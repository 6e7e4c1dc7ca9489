#include "proto/codec_state.h"

static uint64_t get_value(struct codec *codec, struct cursor *columns, enum codec_column column)
{
    codec_make_room(codec, 1);
    uint64_t reference = cursor_varint(&columns[column]);
    if (reference > codec->value_count) {
        columns[column].failed = true;
        return 0;
    }
    if (reference)
        return codec->values[reference - 1];
    codec->literal += unzigzag(cursor_varint(&columns[COLUMN_LITERALS]));
    return codec->values[codec->value_count++] = codec->literal;
}

// Applies one list's edits to `previous`.
static bool get_list(struct codec *codec, struct cursor *columns, enum codec_column column,
                     const struct word_list *list, struct buffer *previous)
{
    const struct stack_word *old = BUFFER_ITEMS(previous, struct stack_word);
    size_t old_count = BUFFER_COUNT(previous, struct stack_word), at = 0;
    struct cursor *in = &columns[column];
    struct buffer *out = &codec->scratch;
    uint64_t slot = 0;
    out->size = 0;
    for (bool ended = false; !ended;) {
        while (at < old_count && old[at].addr < list->first_addr + (slot << list->slot_shift))
            at++;
        uint64_t edit = cursor_varint(in), count = edit >> 2;
        enum edit kind = edit & 3;
        ended = kind == EDIT_KEEP && !count;
        if (ended)
            count = old_count - at;
        if (in->failed || count > (kind >= EDIT_KEEP ? old_count - at : list->slot_count))
            return false;
        if (kind == EDIT_DROP) {
            at += count;
        } else if (kind != EDIT_KEEP) {
            struct stack_word word = {list->first_addr + ((slot + count) << list->slot_shift), 0};
            word.value = kind == EDIT_VALUE
                             ? get_value(codec, columns, column)
                             : pointer_base(list, word.addr) + unzigzag(cursor_varint(in));
            buffer_append(out, &word, sizeof word);
            slot += count + 1;
        } else if (count) {
            buffer_append(out, &old[at], count * sizeof *old);
            at += count;
            slot = ((old[at - 1].addr - list->first_addr) >> list->slot_shift) + 1;
        }
        if (slot > list->slot_count || BUFFER_COUNT(out, struct stack_word) > list->slot_count)
            return false;
    }
    previous->size = 0;
    buffer_append(previous, out->bytes, out->size);
    return true;
}

static bool get_user(struct codec *codec, struct codec_thread *thread, struct cursor *columns,
                     struct snapshot *user)
{
    user->sp = thread->sp += unzigzag(cursor_varint(&columns[COLUMN_REGISTERS]));
    struct word_list registers = register_list(user), stack = stack_list(user);
    // No stack lies there, and its addresses would wrap instead of rising.
    if (user->sp > UINT64_MAX - 2 * SNAPSHOT_MAX_STACK_BYTES)
        stack.slot_count = 0;
    if (!get_list(codec, columns, COLUMN_REGISTERS, &registers, &thread->registers) ||
        !get_list(codec, columns, COLUMN_STACK, &stack, &thread->stack))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&thread->registers, struct stack_word); i++) {
        const struct stack_word *word = &BUFFER_ITEMS(&thread->registers, struct stack_word)[i];
        user->known_registers |= UINT64_C(1) << word->addr;
        user->registers[word->addr] = word->value;
    }
    user->words = BUFFER_ITEMS(&thread->stack, struct stack_word);
    user->word_count = BUFFER_COUNT(&thread->stack, struct stack_word);
    return true;
}

static bool get_kernel(struct codec *codec, struct cursor *columns, struct sample *sample)
{
    uint64_t count = cursor_varint(&columns[COLUMN_KERNEL]);
    if (count > SAMPLE_MAX_KERNEL_FRAMES)
        return false;
    for (; sample->kernel_count < count; sample->kernel_count++)
        sample->kernel_addrs[sample->kernel_count] = get_value(codec, columns, COLUMN_KERNEL);
    return true;
}

bool codec_decode(struct codec *codec, struct cursor columns[COLUMN_COUNT], struct sample *sample)
{
    uint64_t head = cursor_varint(&columns[COLUMN_TASK]);
    uint64_t form = (head & ~(uint64_t)HEAD_NEW_PERIOD) >> HEAD_WORD_SHIFT;
    if (form > HEAD_CHAIN)
        return false;
    unsigned word_size = form == HEAD_CHAIN ? 8 : form * 4;
    if (head & HEAD_NEW_TID)
        codec->tid += unzigzag(cursor_varint(&columns[COLUMN_TASK]));
    struct codec_thread *thread = &codec->threads[codec->tid % CODEC_THREAD_SLOTS];
    if (head & HEAD_FRESH)
        codec_thread_start(codec, thread, codec->tid, word_size);
    if (!thread->used || thread->tid != codec->tid || thread->word_size != word_size)
        return false;
    if (head & HEAD_NEW_CPU)
        thread->cpu = cursor_varint(&columns[COLUMN_TASK]);
    sample->overruns = head & HEAD_OVERRUNS ? cursor_varint(&columns[COLUMN_TASK]) : 0;
    if (head & HEAD_NEW_PERIOD)
        thread->period = cursor_varint(&columns[COLUMN_TASK]);
    sample->period = thread->period;
    thread->step_us += unzigzag(cursor_varint(&columns[COLUMN_TIME]));
    codec->time_us = thread->time_us += thread->step_us;

    sample->tid = thread->tid;
    sample->cpu = thread->cpu;
    sample->time_ns = thread->time_us * 1000;
    sample->kernel_count = 0;
    sample->user.word_size = word_size;
    sample->user.sp = sample->user.known_registers = 0;
    sample->user.word_count = sample->user.chain_count = 0;
    if ((head & HEAD_KERNEL && !get_kernel(codec, columns, sample)) ||
        (form == HEAD_CHAIN ? !codec_get_chain(codec, thread, columns, &sample->user)
                            : form && !get_user(codec, thread, columns, &sample->user)))
        return false;
    for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
        if (columns[column].failed)
            return false;
    return true;
}
