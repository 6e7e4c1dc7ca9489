// What is said of a cycle that waited 30 ms for a lock, by what the lock's holder did meanwhile.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/analysis/late_cycle_text.h"
#include "host/result/thread_states.h"
#include "tests/unit/made_profile.h"

enum {
    CONTROL,
    KEEPER,
    RIVAL,
};

#define REAL_TIME(priority) (PRIORITY_FIRST_FAIR - 1 - (priority))

static void assert_told(struct step step, const char *expected)
{
    owned(profile) profile = made_profile_new(METRIC_WAIT_TIME);
    made_profile_add_machine(profile, 1, 1000 * MS);
    g_array_index(profile->processes, struct profile_process, 0).name = "app";
    g_array_index(profile->threads, struct profile_thread, CONTROL).name = "control";
    APPEND(profile->threads, profile_thread, .name = "keeper");
    APPEND(profile->threads, profile_thread, .name = "rival");
    step.first_object = step.object = profile->labels->len;
    APPEND(profile->labels, profile_label, .name = "table_lock", .detail = "Mutex");
    step.end_ns = 30 * MS;
    step.first_waker = step.delayed = KEEPER;
    step.depth = step.cpu = 1;
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof step),
                      cycles = g_array_new(false, false, sizeof(struct cycle));
    g_array_append_val(steps, step);
    APPEND(cycles, cycle, .end_ns = step.end_ns);
    struct late_cycle late = {&(struct loop){.thread = CONTROL, .cycles = cycles},
                              .why = causes_explain(profile, steps, NULL)};
    g_autofree char *story = late_cycle_explain(profile, &late),
                    *remedy = late_cycle_remedy(&(struct query){.profile = profile}, &late),
                    *all = g_strjoin(" ", strstr(story, "): ") + 3, remedy, NULL);
    assert_string_equal(all, expected);
}

static void test_the_holder_works(void **unused)
{
    (void)unused;
    assert_told((struct step){.state = STEP_RUNNING, KEEPER},
                "a lock. It waited for table_lock, held by keeper, which ran for 30.0 ms. Do that "
                "without holding table_lock.");
}

static void test_the_holder_is_preempted(void **unused)
{
    (void)unused;
    assert_told((struct step){.state = STEP_PREEMPTING,
                              RIVAL,
                              .priority = REAL_TIME(50),
                              .first_priority = REAL_TIME(30)},
                "preempted. It waited for table_lock, held by keeper, which was ready, but rival "
                "(priority 50) had CPU 0 for 30.0 ms. Give keeper a real-time priority above that "
                "of rival, or keep the two on different CPUs.");
    assert_told((struct step){.state = STEP_PREEMPTING,
                              RIVAL,
                              .priority = PRIORITY_NICE_0,
                              .first_priority = PRIORITY_NICE_0},
                "preempted. It waited for table_lock, held by keeper, which was ready, but rival "
                "had CPU 0 for 30.0 ms. Give keeper a real-time priority, or keep the two on "
                "different CPUs.");
}

static void test_the_holder_is_throttled(void **unused)
{
    (void)unused;
    assert_told((struct step){.state = STEP_THROTTLED,
                              KEEPER,
                              .name = "a quota",
                              .priority = PRIORITY_NICE_0,
                              .first_priority = REAL_TIME(30)},
                "throttled. It waited for table_lock, held by keeper, which lost 30.0 ms to a "
                "quota. Raise the cgroup's cpu.max, or its cpu.cfs_quota_us.");
}

static void test_a_nice_value_is_not_inherited(void **unused)
{
    (void)unused;
    assert_told((struct step){.state = STEP_PREEMPTING,
                              RIVAL,
                              .priority = PRIORITY_NICE_0,
                              .first_priority = PRIORITY_NICE_0 - 5},
                "priority inversion. It waited for table_lock, held by keeper, which rival kept "
                "off CPU 0 for 30.0 ms. Give keeper the priority of the thread that waits for it.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_holder_works),
        cmocka_unit_test(test_the_holder_is_preempted),
        cmocka_unit_test(test_the_holder_is_throttled),
        cmocka_unit_test(test_a_nice_value_is_not_inherited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
