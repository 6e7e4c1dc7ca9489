// What counts as noise between a result and its baseline.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "host/query/comparison.h"
#include "tests/unit/made_profile.h"

// A run of 100 s.
static struct profile *run_with(const char *metric, int64_t weight_ms)
{
    struct profile *profile = made_profile_new(metric);
    made_profile_add_machine(profile, 1, 100000 * MS);
    for (int64_t ms = 0; ms < weight_ms; ms++)
        made_profile_add(profile, (struct profile_sample){.weight = MS, .stack = STACK_F});
    return profile;
}

static bool shows_doubling(const char *metric)
{
    owned(profile) before = run_with(metric, 400);
    owned(profile) after = run_with(metric, 800);
    g_autoptr(GArray) totals =
        comparison_new(&(struct comparison){&(struct query){.profile = before}, 1,
                                            &(struct query){.profile = after}, 1},
                       NULL, 0);
    return g_array_index(totals, struct difference, 0).noise < 400 * MS;
}

static void test_only_waits_can_be_stray(void **state)
{
    (void)state;
    assert_true(shows_doubling(METRIC_CPU_TIME));
    assert_true(shows_doubling(METRIC_GPU_TIME));
    assert_true(shows_doubling(METRIC_TRANSFER_TIME));
    assert_false(shows_doubling(METRIC_WAIT_TIME));
    assert_false(shows_doubling(METRIC_PREEMPTED_TIME));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_waits_can_be_stray)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
