// The rate of samples over simulated links. The linker gives the agent's code this file's clock and
// outbox.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glib.h>

#include "agent/record/thinning.h"
#include "proto/clock.h"

#define BATCH_NS (250 * NS_PER_MS)

enum {
    MAX_BATCHES = 2100,
    BATCH_SAMPLES = 2500,
    SAMPLE_BYTES = 20,
    FULL_BYTES_PER_BATCH = BATCH_SAMPLES * SAMPLE_BYTES,
};

// Time counts in batches.
static struct {
    size_t now, oldest, oldest_left_bytes, backlog_bytes;
    size_t sizes[MAX_BATCHES];
} outbox;

int read_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");
int read_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){outbox.now * BATCH_NS / NS_PER_S, outbox.now * BATCH_NS % NS_PER_S};
    return 0;
}

size_t read_backlog(void) __asm__("__wrap_channel_backlog");
size_t read_backlog(void)
{
    return outbox.backlog_bytes;
}

uint64_t read_lag(void *channel, int stream, size_t *frame_bytes) __asm__("__wrap_channel_lag_ns");
uint64_t read_lag(void *channel, int stream, size_t *frame_bytes)
{
    (void)channel, (void)stream;
    *frame_bytes = outbox.sizes[outbox.oldest];
    return (outbox.now - outbox.oldest) * BATCH_NS;
}

static void carry(size_t room_bytes)
{
    for (room_bytes += outbox.oldest_left_bytes;
         outbox.oldest < outbox.now && room_bytes >= outbox.sizes[outbox.oldest]; outbox.oldest++) {
        room_bytes -= outbox.sizes[outbox.oldest];
        outbox.backlog_bytes -= outbox.sizes[outbox.oldest];
    }
    outbox.oldest_left_bytes = outbox.oldest < outbox.now ? room_bytes : 0;
}

// Returns how many samples were kept.
static size_t run(struct thinning *thinning, size_t batches, size_t link_bytes)
{
    size_t kept = 0;
    for (; batches; batches--) {
        size_t count = 0;
        for (int i = 0; i < BATCH_SAMPLES; i++)
            count += thinning_keeps(thinning);
        // Their weights add up to the time, but for one row.
        assert_true(labs((long)(count * thinning->stride) - BATCH_SAMPLES) <= 2 * thinning->stride);
        outbox.backlog_bytes += outbox.sizes[outbox.now] = count * SAMPLE_BYTES;
        thinning_review(thinning, NULL, count * SAMPLE_BYTES, false);
        outbox.now++;
        carry(link_bytes);
        kept += count;
    }
    return kept;
}

static void test_the_rate_follows_the_link(void **unused)
{
    (void)unused;
    for (unsigned seed = 1; seed <= 30; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        size_t link_bytes = FULL_BYTES_PER_BATCH / g_rand_double_range(random, 1.2, 30);
        struct thinning thinning = THINNING_INIT;
        memset(&outbox, 0, sizeof outbox);
        assert_int_equal(run(&thinning, 40, FULL_BYTES_PER_BATCH), 40 * BATCH_SAMPLES);
        // It takes two reviews to notice, and a third of the link is for what came meanwhile.
        run(&thinning, 16 + 3 * 16 * FULL_BYTES_PER_BATCH / link_bytes, link_bytes);
        assert_in_range(outbox.backlog_bytes, 0, 10 * NS_PER_S / BATCH_NS * link_bytes);
        assert_in_range(run(&thinning, 400, link_bytes) * SAMPLE_BYTES / 400, link_bytes / 2,
                        link_bytes * 1.1);
        run(&thinning, 120, FULL_BYTES_PER_BATCH);
        assert_int_equal(thinning.stride, 1);
    }
}

// Such as the samples of CPUs that take turns.
static void test_no_place_in_a_row_is_favoured(void **unused)
{
    (void)unused;
    for (uint32_t stride = 2; stride <= 16; stride++) {
        struct thinning thinning = {.stride = stride};
        unsigned kept[16] = {0}, rows = 40000;
        for (unsigned i = 0; i < rows * stride; i++)
            kept[i % stride] += thinning_keeps(&thinning);
        double mean = (double)rows / stride;
        for (uint32_t i = 0; i < stride; i++)
            assert_true(fabs(kept[i] - mean) < 4 * sqrt(mean));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_rate_follows_the_link),
        cmocka_unit_test(test_no_place_in_a_row_is_favoured),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
