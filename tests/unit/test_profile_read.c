// Whatever numbers a stored profile holds, those in memory can be added and subtracted.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/query/query.h"
#include "host/result/frame_file.h"

#define WITH_ONE(message, field, value)                                                            \
    ((message).n_##field = 1, (message).field = &(typeof(*(message).field)){value})

// Merges in a profile of one sample.
static void add(struct profile *profile, uint64_t weight, uint64_t start_ns, uint64_t end_ns)
{
    Pb__Metric metric = PB__METRIC__INIT;
    metric.noise_percent = metric.missed_percent = UINT32_MAX;
    Pb__Location location = PB__LOCATION__INIT;
    WITH_ONE(location, function, 0), WITH_ONE(location, source_file, 0);
    WITH_ONE(location, line, 0);
    Pb__Stacks stacks = PB__STACKS__INIT;
    stacks.n_caller = stacks.n_location = 2;
    stacks.caller = stacks.location = (uint32_t[]){0, 0};
    Pb__Samples samples = PB__SAMPLES__INIT;
    WITH_ONE(samples, time_step_ns, 0), WITH_ONE(samples, thread, 0), WITH_ONE(samples, stack, 1);
    WITH_ONE(samples, cpu, 0), WITH_ONE(samples, metric, 0), WITH_ONE(samples, weight, weight);
    Pb__Target target = PB__TARGET__INIT;
    target.start_ns = start_ns;
    target.end_ns = end_ns;
    target.host_ns = 1;

    Pb__ProfilePart part = PB__PROFILE_PART__INIT;
    WITH_ONE(part, metrics, &metric), WITH_ONE(part, locations, &location);
    WITH_ONE(part, source_files, ""), WITH_ONE(part, modules, &(Pb__Module)PB__MODULE__INIT);
    WITH_ONE(part, functions, &(Pb__Function)PB__FUNCTION__INIT);
    WITH_ONE(part, processes, &(Pb__Process)PB__PROCESS__INIT);
    WITH_ONE(part, threads, &(Pb__Thread)PB__THREAD__INIT);
    part.stacks = &stacks;
    part.samples = &samples;
    part.target = &target;
    int fd = memfd_create("profile", 0);
    struct framer *framer = framer_new();
    assert_true(frame_file_append(fd, framer, &part.base));
    assert_true(profile_read(profile, fd, NULL));
    framer_free(framer);
    close(fd);
}

static void test_weights_saturate_instead_of_wrapping(void **state)
{
    (void)state;
    owned(profile) profile = profile_new();
    add(profile, 5, 10, 20);
    add(profile, UINT64_MAX, 10, 20);
    assert_int_equal(profile_sample(profile, 0)->weight, 5);
    assert_int_equal(query_total(&(struct query){.profile = profile}, 0), UINT64_C(1) << 61);
    assert_int_equal(profile_metric(profile, 0)->noise_percent, 100);
    assert_int_equal(profile_metric(profile, 0)->missed_percent, 100);
}

static void test_a_target_does_not_end_before_it_starts(void **state)
{
    (void)state;
    owned(profile) profile = profile_new();
    add(profile, 1, 10, 20);
    add(profile, 1, 1010, 500);
    assert_int_equal(profile_target(profile, 1)->end_ns, 1000);
}

// The first starts at 0 on the wall clock.
static void test_the_origin_never_moves_forward(void **state)
{
    (void)state;
    owned(profile) profile = profile_new();
    add(profile, 1, 1, 20);
    add(profile, 1, 1002, 2000);
    assert_int_equal(profile_target(profile, 1)->start_ns, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_weights_saturate_instead_of_wrapping),
        cmocka_unit_test(test_a_target_does_not_end_before_it_starts),
        cmocka_unit_test(test_the_origin_never_moves_forward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
