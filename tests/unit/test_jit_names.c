// A perf map that grows by random pieces. Each segment alone must name the code that it samples.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include <glib.h>

#include "agent/record/jit_files.h"
#include "proto/clock.h"

#define SIGNATURE (UINT64_C(0x5a) << 48) // as pointer authentication adds

enum {
    SLOTS = 300,
    SLOT_BYTES = 64,
    LONG_NAME_BYTES = 5000,
};

// What one segment has said. Each name is a number.
static unsigned told[SLOTS], told_count;

void take_record(struct batch *batch,
                 const struct trace_record *code) __asm__("__wrap_batch_add_trace");
void take_record(struct batch *batch, const struct trace_record *code)
{
    (void)batch;
    g_autofree char *name = g_strndup(code->text, code->text_bytes);
    assert_true(code->values[1] / SLOT_BYTES - 1 < SLOTS && code->values[2] % SLOT_BYTES == 0);
    assert_int_equal(strspn(name, "0123456789 "), code->text_bytes);
    told[code->values[1] / SLOT_BYTES - 1] = strtoul(name, NULL, 10);
    told_count++;
}

static void write_line(struct jit_files *files, unsigned slot, unsigned name, GRand *random,
                       struct batch *batch)
{
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "%x %x %u", (slot + 1) * SLOT_BYTES, SLOT_BYTES, name);
    // The rest of a long name must not pass for a line.
    for (bool is_long = name % 20 == 0; is_long && line->len < LONG_NAME_BYTES;)
        g_string_append(line, " 40");
    g_string_append(line, name % 2 ? "\r\n" : "\n\n");
    for (size_t done = 0, size; done < line->len; done += size) {
        size = g_rand_int_range(random, 0, line->len - done) + 1;
        assert_int_equal(write(files->map.fd, line->str + done, size), size);
        jit_files_follow(files, getpid(), true, batch);
    }
}

static void sample(struct jit_names *names, unsigned slot, struct batch *batch)
{
    struct stack_word word = {.value = (slot + 2) * SLOT_BYTES | SIGNATURE};
    struct sample sample = {.time_ns = clock_now_ns()};
    sample.user = (struct snapshot){.word_size = 8, .words = &word, .word_count = 1};
    jit_names_mention(names, &sample, UINT64_MAX >> 16, batch);
}

static void test_each_segment_has_its_names(void **unused)
{
    (void)unused;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct batch *batch = batch_new(NULL, 0);
    struct jit_files files = {.map.fd = memfd_create("map", 0), .is_wanted = true};
    unsigned truth[SLOTS] = {0};
    for (unsigned name = 1; name < 20000; name++) {
        if (name % 100 == 1) {
            batch_start_segment(batch);
            memset(told, 0, sizeof told);
        }
        unsigned slot = g_rand_int_range(random, 0, SLOTS);
        write_line(&files, slot, truth[slot] = name, random, batch);
        sample(files.names, slot = g_rand_int_range(random, 0, SLOTS), batch);
        assert_int_equal(told[slot], truth[slot]);
        told_count = 0;
        sample(files.names, slot, batch);
        assert_int_equal(told_count, 0);
    }
    // A child keeps them when its parent has gone, and says each once for itself.
    struct jit_names *child = jit_names_inherit(files.names);
    jit_files_close(&files, getpid());
    memset(told, 0, sizeof told);
    for (unsigned i = 0; i < 2 * SLOTS; i++)
        sample(child, i % SLOTS, batch);
    assert_memory_equal(told, truth, sizeof told);
    assert_int_equal(told_count, SLOTS);
    jit_names_free(child);
    batch_free(batch);
}

static void write_record(int fd, uint32_t kind, unsigned slot, unsigned next, const char *name)
{
    // A move has the new address where a load has the size.
    uint64_t words[8] = {[4] = (slot + 1) * SLOT_BYTES, next * SLOT_BYTES, SLOT_BYTES};
    memcpy(words, (uint32_t[]){kind, sizeof words}, sizeof *words);
    memcpy(&words[7], name, strlen(name) + 1);
    assert_int_equal(write(fd, words, sizeof words), sizeof words);
}

static void test_a_dump_moves_code(void **unused)
{
    (void)unused;
    struct batch *batch = batch_new(NULL, 0);
    struct jit_files files = {
        .dump.fd = memfd_create("dump", 0), .search_ns = UINT64_MAX, .is_wanted = true};
    assert_int_equal(write(files.dump.fd, (uint32_t[10]){0x4a695444, 1, 40}, 40), 40);
    write_record(files.dump.fd, 0, 3, 1, "7");
    write_record(files.dump.fd, 1, 3, 9, "");
    jit_files_follow(&files, getpid(), true, batch);
    assert_null(jit_names_find(files.names, 4 * SLOT_BYTES));
    assert_string_equal(jit_names_find(files.names, 9 * SLOT_BYTES + 5), "7");
    jit_files_close(&files, getpid());
    batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_segment_has_its_names),
        cmocka_unit_test(test_a_dump_moves_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
