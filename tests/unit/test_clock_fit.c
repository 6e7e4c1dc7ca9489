// The reported clock error bounds the true one, under drift and on a lopsided, jittery link.
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "host/finalize/tables/clock_fit.h"

#define SECOND INT64_C(1000000000)

static int64_t target_clock(int64_t host_ns, double drift)
{
    return host_ns + (int64_t)(host_ns * drift) - 900 * SECOND;
}

static void check(unsigned seed, double drift)
{
    struct clock_fit *fit = clock_fit_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int64_t host_ns = 1000 * SECOND; host_ns <= 1600 * SECOND; host_ns += SECOND) {
        bool congested = host_ns > 1200 * SECOND && host_ns < 1400 * SECOND;
        int64_t out_ns = g_rand_int_range(random, 50000, 100000);
        int64_t back_ns = congested ? SECOND / 2 : g_rand_int_range(random, 150000, 900000);
        clock_fit_add(fit, &(Pb__Clock){.host_sent_ns = host_ns,
                                        .target_ns = target_clock(host_ns + out_ns, drift),
                                        .host_received_ns = host_ns + out_ns + back_ns});
    }
    Pb__Target target = {.start_ns = target_clock(1000 * SECOND, drift),
                         .end_ns = target_clock(1600 * SECOND, drift)};
    clock_fit_describe(fit, &target);
    // Half of the slowest round trip, or all of it where one offset stands for every exchange.
    assert_in_range(target.clock_error_ns, 100000, drift ? 600000 : 1000000);
    assert_true(target.n_clock_anchor_ns > 20);
    for (size_t i = 0; i < target.n_clock_anchor_ns; i++) {
        // Jitter alone must not stretch any time.
        assert_true(drift || target.clock_offset_ns[i] == target.clock_offset_ns[0]);
        int64_t host_ns = target.clock_anchor_ns[i] + target.clock_offset_ns[i];
        assert_in_range(llabs(target_clock(host_ns, drift) - (int64_t)target.clock_anchor_ns[i]), 0,
                        target.clock_error_ns);
    }
    clock_fit_free(fit);
}

static void test_drifts(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed <= 40; seed++)
        check(seed, 10e-6 * (seed - 20.0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_drifts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
