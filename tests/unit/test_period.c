// The sampling clock's periods, and the thinning of short ones.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/os/random.h"
#include "agent/sources/perf/period.h"

enum {
    MEAN_NS = 1000000
};

static void test_periods_average_the_mean(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 200; seed++) {
        struct period_series series = {0};
        uint32_t random = seed;
        enum period_spread spread = seed % 2;
        assert_in_range(period_next(&series, MEAN_NS, spread, &random), 900000, 1100000);
        for (int pair = 0; pair < 50; pair++) {
            uint64_t one = period_next(&series, MEAN_NS, spread, &random),
                     other = period_next(&series, MEAN_NS, spread, &random);
            assert_in_range(one + other, 2 * MEAN_NS - 4, 2 * MEAN_NS);
            assert_true(one % 2 == 0 && other % 2 == 0 && one >= MEAN_NS / 2 - 2);
            assert_true(spread == PERIOD_AGAINST_STARTS || fabs((double)one - MEAN_NS) > 30000);
        }
    }
}

// A loop of one interval has eight parts, each with a sample of its own.
static void test_thinning_favours_no_place(void **state)
{
    (void)state;
    enum {
        LOOPS = 80000
    };
    struct period_thinning thinning = {0};
    uint32_t random = 1, kept[8] = {0};
    for (int i = 0; i < 8 * LOOPS; i++)
        kept[i % 8] += period_thin(&thinning, MEAN_NS / 8, MEAN_NS, &random);
    for (int part = 0; part < 8; part++)
        assert_true(fabs(kept[part] - LOOPS / 8.0) < 4 * sqrt(LOOPS / 8.0 * 7 / 8));
}

static void test_thinning_keeps_the_total(void **state)
{
    (void)state;
    struct period_thinning thinning = {0};
    uint32_t random = 2, spans = 3;
    uint64_t given_ns = 0, kept_ns = 0;
    for (int i = 0; i < 100000; i++) {
        uint64_t span_ns = random_below(&spans, i % 100 ? MEAN_NS / 4 : 9 * MEAN_NS);
        given_ns += span_ns;
        kept_ns += (uint64_t)MEAN_NS * period_thin(&thinning, span_ns, MEAN_NS, &random);
        assert_true(fabs((double)kept_ns - given_ns) <= MEAN_NS);
    }
}

static bool is_in_step(uint64_t period_ns, uint64_t burst_ns)
{
    struct period_watch watch = {0};
    for (uint64_t i = 1; i <= 10; i++)
        period_watch_sample(&watch, (i * period_ns + burst_ns / 8) % burst_ns);
    return period_is_in_step(&watch, burst_ns);
}

static void test_samples_that_keep_to_their_places(void **state)
{
    (void)state;
    assert_true(is_in_step(MEAN_NS, 200000));
    assert_true(is_in_step(MEAN_NS + 1000, 200000));
    assert_true(is_in_step(MEAN_NS + 100000, 200000));
    assert_false(is_in_step(MEAN_NS + 76000, 200000));
    assert_false(period_is_in_step(&(struct period_watch){0}, 200000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_periods_average_the_mean),
        cmocka_unit_test(test_thinning_favours_no_place),
        cmocka_unit_test(test_thinning_keeps_the_total),
        cmocka_unit_test(test_samples_that_keep_to_their_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
