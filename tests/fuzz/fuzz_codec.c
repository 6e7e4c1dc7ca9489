// The stack codec's decoder. The input is a batch's columns, each after its size. What it accepts
// must be a snapshot as the unwinder expects it, and must survive being encoded again.
#include <string.h>

#include "proto/codec_import.h"
#include "tests/fuzz/fuzz.h"

static void check_words(const struct snapshot *user)
{
    for (uint32_t i = 0; i < user->word_count; i++) {
        uint64_t addr = user->words[i].addr;
        FUZZ_CHECK(addr >= user->sp && addr - user->sp < SNAPSHOT_MAX_STACK_BYTES + 8);
        FUZZ_CHECK(addr % user->word_size == 0 && (!i || addr > user->words[i - 1].addr));
    }
}

static void check_same(const struct sample *a, const struct sample *b)
{
    FUZZ_CHECK(a->tid == b->tid && a->cpu == b->cpu && a->overruns == b->overruns);
    FUZZ_CHECK(a->time_ns / 1000 == b->time_ns / 1000 && a->kernel_count == b->kernel_count);
    FUZZ_CHECK(memcmp(a->kernel_addrs, b->kernel_addrs, 8 * a->kernel_count) == 0);
    FUZZ_CHECK(a->user.word_size == b->user.word_size && a->user.word_count == b->user.word_count);
    FUZZ_CHECK(a->user.known_registers == b->user.known_registers);
    for (uint64_t left = a->user.known_registers; left; left &= left - 1) {
        unsigned number = __builtin_ctzll(left);
        FUZZ_CHECK(a->user.registers[number] == b->user.registers[number]);
    }
    FUZZ_CHECK(a->user.chain_count == b->user.chain_count &&
               a->user.chain_count <= SNAPSHOT_MAX_CHAIN);
    for (uint32_t i = 0; i < a->user.chain_count; i++)
        FUZZ_CHECK(a->user.chain[i] == b->user.chain[i]);
    size_t size = a->user.word_count * sizeof *a->user.words;
    FUZZ_CHECK(!size || memcmp(a->user.words, b->user.words, size) == 0);
}

static void check_round_trip(struct codec *encoder, struct codec *decoder,
                             const struct sample *sample)
{
    static struct buffer columns[COLUMN_COUNT];
    struct cursor cursors[COLUMN_COUNT];
    codec_encode(encoder, sample, columns);
    for (enum codec_column i = 0; i < COLUMN_COUNT; i++) {
        cursors[i] = cursor_over(columns[i].bytes, columns[i].size, false);
        columns[i].size = 0;
    }
    struct sample again;
    FUZZ_CHECK(codec_decode(decoder, cursors, &again));
    check_same(sample, &again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    // The first decodes the input. They are too large to make anew each time.
    static struct codec *codecs[3];
    static struct imported_sample imported;
    for (unsigned i = 0; i < 3; i++)
        codec_restart(codecs[i] = codecs[i] ?: codec_new());
    struct cursor in = cursor_over(data, size, false), columns[COLUMN_IMPORT + 1];
    for (unsigned i = 0; i <= COLUMN_IMPORT; i++)
        if (!fuzz_take_message(&in, &columns[i]))
            columns[i] = (struct cursor){0};
    for (struct sample sample; codec_decode(codecs[0], columns, &sample);) {
        check_words(&sample.user);
        check_round_trip(codecs[1], codecs[2], &sample);
        if (codec_decode_imported(&columns[COLUMN_IMPORT], &imported))
            FUZZ_CHECK(imported.frame_count <= IMPORT_MAX_FRAMES);
    }
    return 0;
}
