// The waits of a 10 ms loop, as a PREEMPT_RT kernel shows them.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/query/latency/regular_wait.h"
#include "host/query/latency/sleep_calls.h"
#include "tests/unit/made_profile.h"

#define PERIOD_NS (10 * MS)

enum {
    CYCLES = 20,
};

static struct wait sleep_until(int64_t cycle)
{
    int64_t due_ns = cycle * PERIOD_NS;
    return (struct wait){due_ns - 9 * MS,  due_ns + MS / 20, due_ns,
                         due_ns + MS / 10, STACK_F,          .has_timer = true};
}

static GArray *new_waits(void)
{
    return g_array_new(false, false, sizeof(struct wait));
}

// That cycles 1 to `count` are found, each once and due at its time.
static void assert_cycles(GArray *waits, unsigned count)
{
    owned(profile) profile = made_profile_new(METRIC_WAIT_TIME);
    made_profile_add_machine(profile, 1, 1000 * MS);
    uint32_t sleep = profile->labels->len;
    APPEND(profile->labels, profile_label, .name = "Sleep in f", .detail = "Sleep");
    for (size_t i = 0; i < waits->len; i++) {
        struct wait *wait = &g_array_index(waits, struct wait, i);
        wait->object = wait->stack == STACK_F ? sleep : 0;
    }
    struct regular_wait found;
    assert_true(regular_wait_find(profile, 0, waits, &found));
    g_autoptr(GArray) regular = found.waits;
    assert_int_equal(found.period_ns, PERIOD_NS);
    assert_int_equal(regular->len, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(g_array_index(regular, struct wait, i).due_ns, (i + 1) * PERIOD_NS);
}

// Neither has a stack, and the kernel's wait has a timer too.
static void test_a_wait_at_the_exit_is_no_cycle(void **unused)
{
    (void)unused;
    for (int is_forced = 0; is_forced <= 1; is_forced++) {
        g_autoptr(GArray) waits = new_waits();
        for (int cycle = 1; cycle <= CYCLES + 1; cycle++) {
            struct wait wait = sleep_until(cycle);
            wait.stack = cycle > CYCLES ? STACK_UNSAMPLED : STACK_F;
            wait.is_forced = cycle > CYCLES && is_forced;
            g_array_append_val(waits, wait);
        }
        assert_cycles(waits, CYCLES + !is_forced);
    }
}

// The wait seems to end without a timer, which then shows as one that has passed.
static void test_a_timer_that_shows_late_is_no_second_cycle(void **unused)
{
    (void)unused;
    g_autoptr(GArray) waits = new_waits();
    for (int cycle = 1; cycle <= CYCLES; cycle++) {
        struct wait wait = sleep_until(cycle), passed = {wait.run_ns, wait.run_ns, wait.due_ns,
                                                         wait.run_ns, .has_timer = true};
        wait.has_timer = cycle != CYCLES / 2;
        wait.due_ns = wait.has_timer ? wait.due_ns : wait.end_ns;
        g_array_append_val(waits, wait);
        if (!wait.has_timer)
            g_array_append_val(waits, passed);
    }
    assert_cycles(waits, CYCLES);
}

static void test_the_kernels_own_timer_is_no_cycle_of_a_loop_that_never_blocks(void **unused)
{
    (void)unused;
    g_autoptr(GArray) waits = new_waits();
    for (int cycle = 1; cycle <= CYCLES; cycle++) {
        int64_t due_ns = cycle * PERIOD_NS, now_ns = due_ns + 5 * MS;
        APPEND(waits, wait, now_ns, now_ns, due_ns, now_ns, .has_timer = true);
        if (cycle == CYCLES / 2)
            APPEND(waits, wait, now_ns + MS, now_ns + MS, due_ns + 3 * MS, now_ns + MS,
                   .has_timer = true);
    }
    assert_cycles(waits, CYCLES);
}

static void test_a_sleep_without_a_wake_up_was_still_due(void **unused)
{
    (void)unused;
    for (int64_t late_ns = MS; late_ns < PERIOD_NS; late_ns *= 2) {
        g_autoptr(GArray) waits = new_waits();
        for (int cycle = 1; cycle <= CYCLES; cycle++) {
            struct wait wait = sleep_until(cycle);
            if ((wait.is_unheard =
                     cycle == CYCLES / 4 || (cycle >= CYCLES / 2 && cycle < CYCLES / 2 + 3))) {
                wait.due_ns = wait.end_ns = wait.run_ns = wait.due_ns + late_ns;
                wait.has_timer = false;
            }
            g_array_append_val(waits, wait);
        }
        assert_cycles(waits, CYCLES);
    }
}

static void test_a_timer_passes_after_several_sleeps_without_a_wake_up(void **unused)
{
    (void)unused;
    g_autoptr(GArray) waits = new_waits();
    for (int cycle = 1; cycle <= CYCLES; cycle++) {
        struct wait wait = sleep_until(cycle);
        if ((wait.is_unheard = cycle >= 5 && cycle < 8)) {
            wait.due_ns = wait.end_ns = wait.run_ns = wait.due_ns + MS / 2;
            wait.has_timer = false;
        }
        if (cycle == 8)
            wait = (struct wait){wait.due_ns, wait.due_ns, wait.due_ns, -1, .has_timer = true};
        g_array_append_val(waits, wait);
    }
    assert_cycles(waits, CYCLES);
}

// After a stall of 35 ms, a script sleeps for 3 ms to get back to its grid.
static void test_a_scripts_short_sleep_without_a_wake_up_is_regular(void **unused)
{
    (void)unused;
    g_autoptr(GArray) waits = new_waits();
    for (int cycle = 1; cycle <= CYCLES; cycle++) {
        struct wait wait = sleep_until(cycle + 3 * (cycle >= CYCLES / 2));
        if ((wait.is_unheard = cycle == CYCLES / 2)) {
            wait.begin_ns = wait.due_ns - 3 * MS;
            wait.due_ns = wait.end_ns = wait.run_ns;
            wait.has_timer = false;
        }
        g_array_append_val(waits, wait);
    }
    sleep_calls_keep_regular(waits);
    assert_int_equal(waits->len, CYCLES);
}

// It has worked for longer than usual, after a sleep that ended late.
static void test_a_scripts_short_sleep_after_one_without_a_wake_up_is_regular(void **unused)
{
    (void)unused;
    g_autoptr(GArray) waits = new_waits();
    for (int cycle = 1; cycle <= CYCLES; cycle++) {
        struct wait wait = sleep_until(cycle);
        if ((wait.is_unheard = cycle == 5)) {
            wait.due_ns = wait.end_ns = wait.run_ns = wait.due_ns + MS;
            wait.has_timer = false;
        }
        wait.begin_ns += cycle == 6 ? 5 * MS : 0;
        g_array_append_val(waits, wait);
    }
    sleep_calls_keep_regular(waits);
    assert_int_equal(waits->len, CYCLES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_wait_at_the_exit_is_no_cycle),
        cmocka_unit_test(test_a_sleep_without_a_wake_up_was_still_due),
        cmocka_unit_test(test_a_timer_passes_after_several_sleeps_without_a_wake_up),
        cmocka_unit_test(test_a_scripts_short_sleep_without_a_wake_up_is_regular),
        cmocka_unit_test(test_a_scripts_short_sleep_after_one_without_a_wake_up_is_regular),
        cmocka_unit_test(test_a_timer_that_shows_late_is_no_second_cycle),
        cmocka_unit_test(test_the_kernels_own_timer_is_no_cycle_of_a_loop_that_never_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
