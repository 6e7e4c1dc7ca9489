// The stack codec after scrubbing. For each thread it sends only the words that changed since its
// last sample, a code address once and then its index, and a stack pointer relative to its slot.
// A stack that the agent has walked goes as a chain of return addresses instead.
// It loses nothing but the nanoseconds of the time. docs/formats.md has the encoding.
//
// Encoder and decoder must see the same samples in the same order, from the start of a segment.
#pragma once

#include <stdbool.h>

#include "proto/buffer.h"
#include "proto/cursor.h"
#include "proto/snapshot.h"

enum {
    SAMPLE_MAX_KERNEL_FRAMES = 256,
    SAMPLE_WHOLE_PERIOD = 1024,
};

struct sample {
    uint64_t time_ns;
    uint32_t tid, cpu;
    uint32_t period;   // where SAMPLE_WHOLE_PERIOD is its batch's weight; 0 is that too
    uint32_t overruns; // further periods that it stands for, whose interrupts never came
    uint32_t kernel_count;
    uint64_t kernel_addrs[SAMPLE_MAX_KERNEL_FRAMES]; // innermost first
    struct snapshot user; // word_size is 0 when the task has no user context
    // The PC and the return addresses that the kernel found by frame pointers, if it was asked to.
    // The codec does not carry them.
    struct cursor user_chain;
};

// Like values stand together, which helps LZ4.
enum codec_column {
    COLUMN_TASK,
    COLUMN_TIME,
    COLUMN_KERNEL,
    COLUMN_REGISTERS,
    COLUMN_STACK,
    COLUMN_LITERALS,
    COLUMN_COUNT,
};

// The shared memory of past samples. One serves for encoding or for decoding, not both.
struct codec;

struct codec *codec_new(void);
void codec_free(struct codec *codec);

// Forgets everything, for a new segment.
void codec_restart(struct codec *codec);

void codec_encode(struct codec *codec, const struct sample *sample,
                  struct buffer columns[COLUMN_COUNT]);

// Lets an encoder release what it holds for a thread that ended. The decoder need not be told.
void codec_forget(struct codec *codec, uint32_t tid);

// Fails on malformed input, after which the codec must be restarted. The sample's stack words are
// valid until the next call.
bool codec_decode(struct codec *codec, struct cursor columns[COLUMN_COUNT], struct sample *sample);
