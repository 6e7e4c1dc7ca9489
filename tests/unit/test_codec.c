// The stack codec gives back what it was given, and scrubbing keeps just what an unwinder needs.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proto/codec.h"
#include "proto/scrub.h"

enum {
    MAX_WORDS = 96
};

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

// Like a real stack: mostly as before, with code addresses, stack pointers and a few wild words.
static void invent(uint64_t *seed, unsigned word_size, struct sample *sample,
                   struct stack_word *words)
{
    uint64_t mask = word_size == 8 ? UINT64_MAX : UINT32_MAX, top = 0x7ffff000;
    *sample = (struct sample){
        .time_ns = sample->time_ns + 1000 * (next_random(seed) % 2000),
        .tid = 100 + 512 * (next_random(seed) % 5),
        .cpu = next_random(seed) % 3,
        .overruns = next_random(seed) % 9 ? 0 : next_random(seed),
        .kernel_count = next_random(seed) % 4 ? 0 : next_random(seed) % 9,
    };
    for (uint32_t i = 0; i < sample->kernel_count; i++)
        sample->kernel_addrs[i] = 0xffffffff81000000 + next_random(seed) % 50;
    struct snapshot *user = &sample->user;
    if (next_random(seed) % 50 == 0)
        return;
    user->word_size = word_size;
    if (word_size == 8 && next_random(seed) % 2) {
        static uint64_t chain[MAX_WORDS];
        user->chain = chain;
        user->chain_count = 1 + next_random(seed) % MAX_WORDS;
        for (uint32_t i = 0, count = user->chain_count; i < count; i++)
            chain[i] = 0x400000 + 64 * (count - i) +
                       (next_random(seed) % 8 ? 0 : next_random(seed) % (i % 2 ? 20 : 1 << 30));
        return;
    }
    user->sp = top - word_size * (next_random(seed) % MAX_WORDS);
    user->known_registers = next_random(seed) << 33 | next_random(seed);
    for (unsigned i = 0; i < SNAPSHOT_MAX_REGISTERS; i++)
        if (user->known_registers >> i & 1)
            user->registers[i] = next_random(seed) % 2 ? user->sp + i : 0x400000 + i;
    user->words = words;
    for (uint64_t addr = user->sp; addr < top; addr += word_size) {
        uint64_t wild = (next_random(seed) << 33 ^ next_random(seed)) & mask;
        uint64_t choices[] = {wild, 0, addr + 64, 0x400000 + addr % 4096};
        uint64_t choice = next_random(seed) % 16;
        if (choice != 15)
            words[user->word_count++] = (struct stack_word){addr, choices[choice > 3 ? 3 : choice]};
    }
}

static void assert_same(const struct sample *got, const struct sample *sent)
{
    assert_int_equal(got->time_ns, sent->time_ns);
    assert_int_equal(got->tid, sent->tid);
    assert_int_equal(got->cpu, sent->cpu);
    assert_int_equal(got->overruns, sent->overruns);
    assert_int_equal(got->kernel_count, sent->kernel_count);
    assert_memory_equal(got->kernel_addrs, sent->kernel_addrs, 8 * sent->kernel_count);
    assert_int_equal(got->user.word_size, sent->user.word_size);
    assert_int_equal(got->user.known_registers, sent->user.known_registers);
    for (unsigned i = 0; i < SNAPSHOT_MAX_REGISTERS; i++)
        if (sent->user.known_registers >> i & 1)
            assert_int_equal(got->user.registers[i], sent->user.registers[i]);
    assert_int_equal(got->user.chain_count, sent->user.chain_count);
    assert_memory_equal(got->user.chain, sent->user.chain, 8 * sent->user.chain_count);
    assert_int_equal(got->user.word_count, sent->user.word_count);
    assert_memory_equal(got->user.words, sent->user.words,
                        sent->user.word_count * sizeof *sent->user.words);
}

static void cursors_over(struct buffer *columns, struct cursor *cursors)
{
    for (enum codec_column i = 0; i < COLUMN_COUNT; i++) {
        cursors[i] = cursor_over(columns[i].bytes, columns[i].size, false);
        columns[i].size = 0;
    }
}

static void release(struct buffer *columns)
{
    for (enum codec_column i = 0; i < COLUMN_COUNT; i++)
        buffer_release(&columns[i]);
}

// Long enough to fill the dictionary, with threads that share a slot and threads that end.
static void test_round_trip(void **state)
{
    (void)state;
    for (unsigned word_size = 4; word_size <= 8; word_size += 4) {
        struct codec *encoder = codec_new(), *decoder = codec_new();
        struct buffer columns[COLUMN_COUNT] = {0};
        struct sample sent = {0}, got;
        struct stack_word words[MAX_WORDS];
        uint64_t seed = word_size;
        for (unsigned i = 0; i < 30000; i++) {
            invent(&seed, word_size, &sent, words);
            codec_encode(encoder, &sent, columns);
            struct cursor cursors[COLUMN_COUNT];
            cursors_over(columns, cursors);
            assert_true(codec_decode(decoder, cursors, &got));
            assert_same(&got, &sent);
            if (i % 97 == 0)
                codec_forget(encoder, sent.tid);
            if (i == 100) {
                codec_restart(encoder);
                codec_restart(decoder);
            }
        }
        release(columns);
        codec_free(encoder);
        codec_free(decoder);
    }
}

static void test_an_unchanged_stack_costs_a_few_bytes(void **state)
{
    (void)state;
    struct codec *encoder = codec_new();
    struct buffer columns[COLUMN_COUNT] = {0};
    struct stack_word words[MAX_WORDS];
    for (unsigned i = 0; i < MAX_WORDS; i++)
        words[i] = (struct stack_word){0x7000 + 8 * i, 0x400000 + 100 * i};
    struct sample sample = {.user = {8, 0x7000, .words = words, .word_count = MAX_WORDS}};
    struct cursor cursors[COLUMN_COUNT];
    for (unsigned i = 0; i < 2; i++) {
        codec_encode(encoder, &sample, columns);
        cursors_over(columns, cursors);
    }
    size_t size = 0;
    for (enum codec_column i = 0; i < COLUMN_COUNT; i++)
        size += cursors[i].left;
    assert_in_range(size, 1, 6);
    release(columns);
    codec_free(encoder);
}

static void test_damage_is_refused_or_harmless(void **state)
{
    (void)state;
    struct codec *encoder = codec_new(), *decoder = codec_new();
    struct buffer columns[COLUMN_COUNT] = {0};
    struct sample sent = {0}, got;
    struct stack_word words[MAX_WORDS];
    uint64_t seed = 7;
    unsigned refused = 0;
    for (unsigned i = 0; i < 5000; i++) {
        invent(&seed, 8, &sent, words);
        codec_encode(encoder, &sent, columns);
        struct buffer *victim = &columns[next_random(&seed) % COLUMN_COUNT];
        if (victim->size)
            victim->bytes[next_random(&seed) % victim->size] = next_random(&seed);
        struct cursor cursors[COLUMN_COUNT];
        cursors_over(columns, cursors);
        if (codec_decode(decoder, cursors, &got)) {
            assert_in_range(got.user.word_count, 0, SCRUB_MAX_WORDS);
        } else {
            refused++;
            codec_restart(encoder);
            codec_restart(decoder);
        }
    }
    assert_true(refused > 500);
    release(columns);
    codec_free(encoder);
    codec_free(decoder);
}

static void test_a_stack_may_not_wrap_around_memory(void **state)
{
    (void)state;
    struct stack_word words[] = {{-UINT64_C(8), 1}, {0, 2}};
    for (uint32_t count = 0; count <= 2; count += 2) {
        struct codec *encoder = codec_new(), *decoder = codec_new();
        struct buffer columns[COLUMN_COUNT] = {0};
        struct sample sent = {.user = {8, words[0].addr, .words = words, .word_count = count}}, got;
        codec_encode(encoder, &sent, columns);
        struct cursor cursors[COLUMN_COUNT];
        cursors_over(columns, cursors);
        assert_int_equal(codec_decode(decoder, cursors, &got), count == 0);
        release(columns);
        codec_free(encoder);
        codec_free(decoder);
    }
}

static void test_scrub_keeps_code_and_stack_addresses(void **state)
{
    (void)state;
    struct address_space code = {0};
    address_space_map(&code, &(struct mapping){0x400000, 0x1000, 0, 1});
    address_space_map(&code, &(struct mapping){0x7f0000000000, 0x1000, 0, 0});
    uint64_t sp = 0x7ffc00000000, signed_return = 0x002a000000400010;
    uint64_t stack[] = {0x400010, 0x64726f7773736170, sp + 32,       0x500000,
                        0x401000, 0x7f0000000800,     signed_return, sp - (1 << 20)};
    bool kept[] = {true, false, true, false, true, true, true, true};
    struct snapshot snapshot = {8, sp, 0xf, .registers = {42, 42, 0x400020, sp + 8}};
    struct scrub_rules rules = {&code, (UINT64_C(1) << 48) - 1, 1, false};
    static struct stack_word words[SCRUB_MAX_WORDS];
    scrub_snapshot(&rules, &snapshot, stack, sizeof stack, words, NULL);
    assert_int_equal(snapshot.known_registers, 0xd);
    unsigned count = 0;
    for (unsigned i = 0; i < 8; i++)
        if (kept[i]) {
            assert_int_equal(words[count].addr, sp + 8 * i);
            assert_int_equal(words[count++].value, stack[i]);
        }
    assert_int_equal(snapshot.word_count, count);
    address_space_release(&code);
}

static void test_scrub_skips_what_lies_above_the_stack(void **state)
{
    (void)state;
    struct address_space code = {0};
    address_space_map(&code, &(struct mapping){0x400000, 0x1000, 0, 1});
    struct scrub_rules rules = {&code, UINT64_MAX, 0, false};
    static struct stack_word words[SCRUB_MAX_WORDS];
    static uint64_t stack[4096] = {[2] = 0x400010, [9] = 0x400020};
    struct scrub_ceiling ceiling = {0};
    struct snapshot snapshot = {.word_size = 8, .sp = 0x7f0000000000};
    scrub_snapshot(&rules, &snapshot, stack, sizeof stack - 8, words, &ceiling);
    assert_int_equal(snapshot.word_count, 2);

    stack[4000] = 0x400030;
    scrub_snapshot(&rules, &snapshot, stack, sizeof stack - 8, words, &ceiling);
    assert_int_equal(snapshot.word_count, 2);
    assert_int_equal(words[1].value, 0x400020);
    // A copy that reaches further is read whole, and so is one with another outermost frame.
    struct scrub_ceiling copy = ceiling;
    scrub_snapshot(&rules, &snapshot, stack, sizeof stack, words, &copy);
    assert_int_equal(snapshot.word_count, 3);
    stack[9]++;
    scrub_snapshot(&rules, &snapshot, stack, sizeof stack - 8, words, &ceiling);
    assert_int_equal(snapshot.word_count, 3);
    address_space_release(&code);
}

static void test_a_mapping_splits_the_one_under_it(void **state)
{
    (void)state;
    struct address_space space = {0};
    address_space_map(&space, &(struct mapping){0x1000, 0x5000, 0x100, 1});
    address_space_map(&space, &(struct mapping){0x2000, 0x1000, 0, 2});
    address_space_map(&space, &(struct mapping){UINT64_MAX, 2, 0, 3});
    assert_int_equal(address_space_count(&space), 3);
    assert_int_equal(address_space_find(&space, 0x1fff)->file, 1);
    assert_int_equal(address_space_find(&space, 0x2000)->file, 2);
    assert_int_equal(address_space_find(&space, 0x3000)->file_offset, 0x2100);
    assert_null(address_space_find(&space, 0x6000));
    address_space_release(&space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_round_trip),
        cmocka_unit_test(test_an_unchanged_stack_costs_a_few_bytes),
        cmocka_unit_test(test_damage_is_refused_or_harmless),
        cmocka_unit_test(test_a_stack_may_not_wrap_around_memory),
        cmocka_unit_test(test_scrub_keeps_code_and_stack_addresses),
        cmocka_unit_test(test_scrub_skips_what_lies_above_the_stack),
        cmocka_unit_test(test_a_mapping_splits_the_one_under_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
