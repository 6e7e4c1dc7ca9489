// CPU time on a machine whose hypervisor takes some, which no test can make a real one do.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/finalize/sources/cpu_time.h"
#include "host/finalize/sources/metrics.h"
#include "host/query/query.h"
#include "proto/clock.h"

#define START_NS NS_PER_S

// One thread is on its CPU for 1.3 s. It has 1,000 samples of 1 ms in `even`, and 100 in `late`
// that each came 2 ms late. Times are in milliseconds.
struct run {
    unsigned scheduler_ms; // 0: it ended before that was read
    unsigned machine_stolen_ms;
    unsigned even_ms, late_ms, unsampled_ms; // expected
    unsigned rusage_ms;
};

static uint64_t total_ms(const struct profile *profile, const char *function)
{
    struct filter filter = {DIMENSION_FUNCTION, function, .excludes = false};
    return (query_total(&(struct query){profile, &filter, .filter_count = 1}, 0) + NS_PER_MS / 2) /
           NS_PER_MS;
}

struct bench {
    int fd;
    struct finalize_context context;
    struct cpu_time *time;
    uint64_t now_ns;
    uint32_t tid;
};

static void begin(struct bench *bench, bool is_polled)
{
    *bench = (struct bench){memfd_create("profile", 0), .now_ns = START_NS, .tid = 7};
    struct finalize_context *context = &bench->context;
    context->builder = builder_new(bench->fd);
    context->modules = modules_new(NULL, (struct fetcher){0});
    context->stacks = stacks_new(context->builder, context->modules);
    context->threads = threads_new(context->builder);
    metrics_add(context->builder, &(struct metric_row){METRIC_CPU_TIME, .unit = UNIT_TIME}, 1);
    bench->time = cpu_time_new(context, is_polled);
}

static void sample(struct bench *bench, const char *function, unsigned count, unsigned late_ms)
{
    const struct thread *thread = threads_find(bench->context.threads, bench->tid);
    for (; count; count--, bench->now_ns += NS_PER_MS)
        cpu_time_take_sample(
            bench->time, thread,
            &(struct sample_row){bench->now_ns, NS_PER_MS, thread->row,
                                 .stack = stacks_push_marker(bench->context.stacks, 0, function)},
            late_ms * NS_PER_MS);
}

static void count(struct bench *bench, unsigned cpu_ms, unsigned scheduler_ms)
{
    cpu_time_take_count(bench->time,
                        &(Pb__Event){.tid = bench->tid,
                                     .time_ns = bench->now_ns,
                                     .span_ns = cpu_ms * NS_PER_MS,
                                     .cpu_ns = cpu_ms * NS_PER_MS,
                                     .scheduler_ns = scheduler_ms * NS_PER_MS + !!scheduler_ms});
}

static void expect(struct bench *bench, struct run run)
{
    Pb__Target target = PB__TARGET__INIT;
    target.start_ns = START_NS;
    target.end_ns = START_NS + 2 * NS_PER_S;
    cpu_time_settle(bench->time, &(struct cpu_time_totals){
                                     run.rusage_ms * NS_PER_MS, run.machine_stolen_ms * NS_PER_MS,
                                     .begin_ns = target.start_ns, .end_ns = target.end_ns});
    assert_true(builder_finish(bench->context.builder, &target));

    owned(profile) profile = profile_new();
    assert_true(profile_read(profile, bench->fd, NULL));
    assert_int_equal(total_ms(profile, "even"), run.even_ms);
    assert_int_equal(total_ms(profile, "late"), run.late_ms);
    assert_int_equal(total_ms(profile, FUNCTION_UNSAMPLED), run.unsampled_ms);
    cpu_time_free(bench->time);
    threads_free(bench->context.threads);
    stacks_free(bench->context.stacks);
    modules_free(bench->context.modules);
    builder_free(bench->context.builder);
    close(bench->fd);
}

static void check(struct run run)
{
    struct bench bench;
    begin(&bench, false);
    sample(&bench, "even", 1000, 0);
    sample(&bench, "late", 100, 2);
    count(&bench, 1300, run.scheduler_ms);
    expect(&bench, run);
}

static void test_stolen_time_comes_out_of_the_delays_first(void **state)
{
    (void)state;
    check((struct run){1150, 400, 1000, 150, 0, 0});
    check((struct run){990, 400, 900, 90, 0, 0});
    check((struct run){0, 400, 1000, 100, 0, 0});
}

// The scheduler may leave out interrupts too, and those are CPU time.
static void test_no_more_comes_out_than_was_stolen(void **state)
{
    (void)state;
    check((struct run){990, 0, 1000, 300, 0, 0});
    check((struct run){990, 50, 1000, 250, 0, 0});
}

static void test_what_only_the_scheduler_saw_is_unsampled(void **state)
{
    (void)state;
    check((struct run){1360, 0, 1000, 300, 60, 0});
    check((struct run){1304, 0, 1000, 300, 0, 0}); // a tick's lag
}

// As for a thread on a timer. A lag would not grow in every stretch.
static void test_a_little_that_the_scheduler_sees_every_time_is_unsampled(void **state)
{
    (void)state;
    for (unsigned is_steady = 0; is_steady <= 1; is_steady++) {
        struct bench bench;
        begin(&bench, false);
        for (unsigned i = 0; i < 4; i++) {
            sample(&bench, "even", 40, 0);
            count(&bench, 40, is_steady || i % 2 ? 42 : 39);
        }
        expect(&bench, (struct run){.even_ms = 160, .unsampled_ms = 8 * is_steady});
    }
}

// As with a child that nobody has waited for.
static void test_time_that_getrusage_has_missed_stays(void **state)
{
    (void)state;
    check((struct run){1300, 0, 1000, 100, 0, 1050});
    check((struct run){1100, 200, 1000, 100, 0, 1050});
    check((struct run){1045, 0, 950, 95, 0, 1045});
}

static void test_polled_samples_weigh_more_where_they_are_rarer(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench, true);
    sample(&bench, "even", 40, 0);
    count(&bench, 40, 0);
    sample(&bench, "late", 20, 0);
    count(&bench, 50, 0);
    expect(&bench, (struct run){.even_ms = 40, .late_ms = 50});
}

// As under -analyze-system, where one clock samples both.
static void test_one_threads_surplus_does_not_hide_what_another_lacks(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench, false);
    sample(&bench, "even", 280, 0);
    count(&bench, 300, 0);
    bench.tid++;
    sample(&bench, "late", 55, 0);
    count(&bench, 40, 0);
    expect(&bench, (struct run){.even_ms = 280, .late_ms = 40, .unsampled_ms = 20});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stolen_time_comes_out_of_the_delays_first),
        cmocka_unit_test(test_no_more_comes_out_than_was_stolen),
        cmocka_unit_test(test_what_only_the_scheduler_saw_is_unsampled),
        cmocka_unit_test(test_a_little_that_the_scheduler_sees_every_time_is_unsampled),
        cmocka_unit_test(test_time_that_getrusage_has_missed_stays),
        cmocka_unit_test(test_polled_samples_weigh_more_where_they_are_rarer),
        cmocka_unit_test(test_one_threads_surplus_does_not_hide_what_another_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
