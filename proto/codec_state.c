#include <stdlib.h>
#include <string.h>

#include "proto/codec_state.h"

struct codec *codec_new(void)
{
    return must_alloc(sizeof(struct codec));
}

void codec_free(struct codec *codec)
{
    if (!codec)
        return;
    codec_restart(codec);
    buffer_release(&codec->scratch);
    free(codec);
}

static void release_thread(struct codec_thread *thread)
{
    if (!thread->used)
        return;
    buffer_release(&thread->registers);
    buffer_release(&thread->stack);
    buffer_release(&thread->chain);
    thread->used = false;
}

static void forget_values(struct codec *codec)
{
    memset(codec->buckets, 0, sizeof codec->buckets);
    if (codec->has_callers) {
        memset(codec->callers, 0, (codec->value_count + 1) * sizeof *codec->callers);
        for (size_t i = 0; i < CODEC_THREAD_SLOTS; i++)
            codec->threads[i].chain.size = 0;
    }
    codec->value_count = codec->has_callers = 0;
}

void codec_make_room(struct codec *codec, uint32_t count)
{
    if (codec->value_count + count > DICTIONARY_SIZE)
        forget_values(codec);
}

void codec_restart(struct codec *codec)
{
    for (size_t i = 0; i < CODEC_THREAD_SLOTS; i++)
        release_thread(&codec->threads[i]);
    if (codec->value_count || codec->has_callers) // or else its pages stay untouched
        forget_values(codec);
    codec->tid = 0;
    codec->time_us = codec->literal = 0;
}

void codec_forget(struct codec *codec, uint32_t tid)
{
    struct codec_thread *thread = &codec->threads[tid % CODEC_THREAD_SLOTS];
    if (thread->tid == tid)
        release_thread(thread);
}

void codec_thread_start(struct codec *codec, struct codec_thread *thread, uint32_t tid,
                        unsigned word_size)
{
    thread->used = true;
    thread->tid = tid;
    thread->word_size = word_size;
    thread->time_us = codec->time_us;
    thread->cpu = thread->period = 0;
    thread->step_us = thread->sp = 0;
    thread->registers.size = thread->stack.size = thread->chain.size = 0;
}
