// Counters' totals, from a recording that no agent would write.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/made_recording.h"

static void send_hello(struct made_recording *made, char *first, char *second)
{
    Pb__Hello hello = PB__HELLO__INIT;
    hello.core_types = (char *[]){first, second};
    hello.cpu_count = hello.n_core_types = 2;
    made_recording_send(made, PACKET(HELLO, hello, &hello));
}

static void test_core_types_outlive_a_second_hello(void **state)
{
    (void)state;
    struct made_recording made = {memfd_create("recording", 0), framer_new(), .thread_count = 1};
    Pb__Header header = PB__HEADER__INIT;
    header.format = RESULT_FORMAT;
    made_recording_send(&made, PACKET(HEADER, header, &header));
    send_hello(&made, "big", "little");
    Pb__Counter counter = PB__COUNTER__INIT;
    counter.name = "steps";
    counter.scale = counter.period = 1;
    Pb__Started started = PB__STARTED__INIT;
    started.time_ns = MADE_START_NS;
    started.counters = (Pb__Counter *[]){&counter, &counter};
    started.n_counters = 2;
    made_recording_send(&made, PACKET(STARTED, started, &started));
    // The clock, which comes first, runs on both CPUs, and the counter on the big one alone.
    for (uint64_t i = 0; i < 3; i++)
        made_recording_add(&made, (struct trace_record){TRACE_COUNTER, MADE_TID, MADE_START_NS, 4,
                                                        .values = {i / 2, 100, NS_PER_S, i % 2}});
    made_recording_cut(&made, MADE_START_NS, false);
    send_hello(&made, "one", "another");
    owned(profile) profile = made_recording_end(&made, 2 * MADE_START_NS);
    assert_string_equal(
        profile_metric(profile, profile_find_metric(profile, "steps"))->lacking_cores, "little");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_core_types_outlive_a_second_hello),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
