// A random scheduler's records, against its own count of what each thread did in each step.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/made_recording.h"

enum {
    CPUS = 3,
    THREADS = 6,
    SEGMENTS = 5,
    STEPS = 400, // in a segment
};

struct scheduler {
    GRand *random;
    struct made_recording made;
    uint64_t now_ns;
    enum trace_kind states[THREADS];
    uint32_t cpus[THREADS]; // plus 1, or 0
    // In the segments that are kept.
    uint64_t waited_ns[THREADS], ready_ns[THREADS], busy_ns[CPUS + 1];
};

static uint32_t free_cpu(const struct scheduler *scheduler)
{
    unsigned taken = 1;
    for (int i = 0; i < THREADS; i++)
        taken |= 1u << scheduler->cpus[i];
    return __builtin_ctz(~taken) % (CPUS + 1);
}

static void change_one(struct scheduler *scheduler)
{
    int thread = g_rand_int_range(scheduler->random, 0, THREADS);
    enum trace_kind *state = &scheduler->states[thread];
    struct trace_record record = {TRACE_WAKE, MADE_TID + thread, scheduler->now_ns, .count = 1};
    if (*state == TRACE_RUN)
        record.kind = g_rand_boolean(scheduler->random) ? TRACE_BLOCK : TRACE_PREEMPT;
    if (*state == TRACE_PREEMPT && !(record.values[0] = free_cpu(scheduler)))
        return;
    if (*state == TRACE_PREEMPT)
        record.kind = TRACE_RUN;
    *state = record.kind == TRACE_WAKE ? TRACE_PREEMPT : record.kind;
    scheduler->cpus[thread] = record.values[0];
    made_recording_add(&scheduler->made, record);
}

static void count(struct scheduler *scheduler, uint64_t step_ns)
{
    unsigned running = 0;
    for (int i = 0; i < THREADS; i++) {
        running += scheduler->states[i] == TRACE_RUN;
        scheduler->waited_ns[i] += scheduler->states[i] == TRACE_BLOCK ? step_ns : 0;
        scheduler->ready_ns[i] += scheduler->states[i] == TRACE_PREEMPT ? step_ns : 0;
    }
    scheduler->busy_ns[running] += step_ns;
}

// The last record is at its very end, since nothing later is known of one that a gap follows.
static void run_segment(struct scheduler *scheduler, bool is_lost)
{
    uint64_t start_ns = scheduler->now_ns;
    for (int i = 0; i < THREADS; i++)
        made_recording_add(
            &scheduler->made,
            (struct trace_record){TRACE_STATE, MADE_TID + i, start_ns, 2,
                                  .values = {scheduler->cpus[i], scheduler->states[i]}});
    for (size_t step = 0, size = 0; step < STEPS || scheduler->made.trace.size == size; step++) {
        uint64_t step_ns = UINT64_C(1000) << g_rand_int_range(scheduler->random, 0, 16);
        count(scheduler, is_lost ? 0 : step_ns);
        scheduler->now_ns += step_ns;
        size = scheduler->made.trace.size;
        change_one(scheduler);
    }
    made_recording_cut(&scheduler->made, start_ns, is_lost);
}

static void check(unsigned seed, unsigned lost_segments)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct scheduler scheduler = {random, made_recording_begin("waits", CPUS, THREADS),
                                  .now_ns = MADE_START_NS};
    for (int i = 0; i < THREADS; i++)
        scheduler.states[i] = TRACE_BLOCK;
    for (int i = 0; i < SEGMENTS; i++)
        run_segment(&scheduler, lost_segments >> i & 1);
    owned(profile) profile = made_recording_end(&scheduler.made, scheduler.now_ns);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(made_thread_total(profile, METRIC_WAIT_TIME, i), scheduler.waited_ns[i]);
        assert_int_equal(made_thread_total(profile, METRIC_PREEMPTED_TIME, i),
                         scheduler.ready_ns[i]);
    }
    assert_memory_equal(profile_target(profile, 0)->facts->threading->busy_ns, scheduler.busy_ns,
                        sizeof scheduler.busy_ns);
}

static void test_each_thread_has_its_times(void **unused)
{
    (void)unused;
    for (unsigned seed = 1; seed <= 20; seed++)
        check(seed, 0);
}

static void test_any_segments_may_be_missing(void **unused)
{
    (void)unused;
    for (unsigned lost = 1; lost < (1 << SEGMENTS) - 1; lost++)
        check(lost, lost);
}

// The wake-up of the sleep that follows is missing.
static void test_a_timer_that_has_kept_its_thread_awake_does_not_end_the_next_wait(void **unused)
{
    (void)unused;
    struct made_recording made = made_recording_begin("waits", CPUS, 1);
    const struct trace_record records[] = {
        {TRACE_RUN, MADE_TID, MADE_START_NS, 1, .values = {1}},
        {TRACE_WAKE, MADE_TID, MADE_START_NS + 1000000, 3, .values = {0, 1, 10}},
        {TRACE_BLOCK, MADE_TID, MADE_START_NS + 1010000, .count = 0},
        {TRACE_RUN, MADE_TID, MADE_START_NS + 2010000, 1, .values = {1}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
        made_recording_add(&made, records[i]);
    made_recording_cut(&made, MADE_START_NS, false);
    owned(profile) profile = made_recording_end(&made, MADE_START_NS + 3000000);
    assert_int_equal(made_thread_total(profile, METRIC_WAIT_TIME, 0), 1000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_thread_has_its_times),
        cmocka_unit_test(test_any_segments_may_be_missing),
        cmocka_unit_test(test_a_timer_that_has_kept_its_thread_awake_does_not_end_the_next_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
