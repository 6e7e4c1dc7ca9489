// A stack image of either word size and byte order comes out of the codec with the words that
// matter, as the numbers that the target meant.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "host/import/perf_stack.h"

enum {
    CODE_ADDR = 0x400000,
    CODE_BYTES = 0x100000,
    SLOTS = 2048,
    SAMPLES = 400,
};

struct thread {
    unsigned word_size;
    bool big_endian;
    uint64_t base_addr;
    uint64_t values[SLOTS];
    bool matters[SLOTS];
    uint8_t image[8 * SLOTS];
};

static void put(uint8_t *place, uint64_t value, unsigned size, bool big_endian)
{
    for (unsigned i = 0; i < size; i++)
        place[big_endian ? size - 1 - i : i] = value >> 8 * i;
}

// To a return address, a pointer into the stack, or data that is neither.
static void change_slot(struct thread *thread, GRand *random, unsigned slot)
{
    uint64_t choices[] = {CODE_ADDR + g_rand_int_range(random, 1, CODE_BYTES),
                          thread->base_addr + (g_rand_int_range(random, 0, SLOTS) & -4),
                          g_rand_int_range(random, 0, CODE_ADDR)};
    unsigned choice = g_rand_int_range(random, 0, 3);
    thread->matters[slot] = choice < 2;
    put(thread->image + slot * thread->word_size, thread->values[slot] = choices[choice],
        thread->word_size, thread->big_endian);
}

static void read_stack(const struct thread *thread, unsigned sp_offset, struct perf_stack *stack)
{
    const struct architecture *arch = architecture_of_machine("s390x");
    struct address_space code = {0};
    address_space_map(&code, &(struct mapping){CODE_ADDR, CODE_BYTES, 0, 1});
    uint8_t registers[16];
    put(registers, thread->base_addr + sp_offset, 8, thread->big_endian);
    put(registers + 8, CODE_ADDR, 8, thread->big_endian);
    struct perf_event event = {
        .layout = {PERF_SAMPLE_STACK_USER, 0,
                   REGISTER_BIT(arch->perf.sp) | REGISTER_BIT(arch->perf.pc)}};
    struct perf_sample sample = {
        &event,
        {.registers = cursor_over(registers, sizeof registers, thread->big_endian),
         .stack = cursor_over(thread->image + sp_offset, SLOTS * thread->word_size - sp_offset,
                              thread->big_endian),
         .word_size = thread->word_size}};
    perf_stack_read(stack, &sample, PERF_RECORD_MISC_USER, arch, &code);
    address_space_release(&code);
}

static void assert_holds(const struct snapshot *got, const struct thread *thread,
                         unsigned sp_offset)
{
    assert_int_equal(got->word_size, thread->word_size);
    assert_int_equal(got->sp, thread->base_addr + sp_offset);
    uint32_t count = 0;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (slot * thread->word_size < sp_offset || !thread->matters[slot])
            continue;
        assert_true(count < got->word_count);
        assert_int_equal(got->words[count].addr, thread->base_addr + slot * thread->word_size);
        assert_int_equal(got->words[count++].value, thread->values[slot]);
    }
    assert_int_equal(got->word_count, count);
}

static void check(unsigned word_size, bool big_endian)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(word_size + big_endian);
    g_autofree struct perf_stack *stack = g_new0(struct perf_stack, 1);
    struct thread thread = {word_size, big_endian,
                            .base_addr = word_size == 8 ? 0x3ffc8a1f0000 : 0xbf830000};
    struct codec *encoder = codec_new(), *decoder = codec_new();
    for (unsigned i = 0; i < SAMPLES; i++) {
        unsigned changes = g_rand_int_range(random, 0, i % 16 ? 8 : SLOTS);
        while (changes--)
            change_slot(&thread, random, g_rand_int_range(random, 0, SLOTS));
        // SP need not be aligned.
        unsigned sp_offset = g_rand_int_range(random, 0, SLOTS * word_size);
        read_stack(&thread, sp_offset, stack);
        struct buffer columns[COLUMN_COUNT] = {0};
        struct cursor cursors[COLUMN_COUNT];
        codec_encode(encoder, &stack->sample, columns);
        for (enum codec_column column = 0; column < COLUMN_COUNT; column++)
            cursors[column] = cursor_over(columns[column].bytes, columns[column].size, false);
        struct sample got;
        assert_true(codec_decode(decoder, cursors, &got));
        assert_holds(&got.user, &thread, sp_offset);
        for (enum codec_column column = 0; column < COLUMN_COUNT; column++) {
            assert_int_equal(cursors[column].left, 0);
            buffer_release(&columns[column]);
        }
    }
    codec_free(encoder);
    codec_free(decoder);
}

static void test_each_word_size_and_byte_order(void **state)
{
    (void)state;
    for (unsigned word_size = 4; word_size <= 8; word_size += 4) {
        check(word_size, false);
        check(word_size, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_word_size_and_byte_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
