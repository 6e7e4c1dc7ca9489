// Who is said to have sent a packet that wakes a thread.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/sources/perf/loopback.h"

#define MS UINT64_C(1000000)

enum {
    SENDER = 100,
    RIVAL,
    KSOFTIRQD,
};

static void test_whoever_delivers_and_however_late(void **unused)
{
    (void)unused;
    for (uint32_t carrier = SENDER; carrier <= KSOFTIRQD; carrier++) {
        struct loopback loopback = {0};
        loopback_send(&loopback, SENDER, false, 10 * MS);
        loopback_deliver(&loopback, carrier, 500 * MS);
        loopback_send(&loopback, carrier, true, 500 * MS); // the acknowledgement
        assert_int_equal(loopback_sender(&loopback, carrier, 501 * MS), SENDER);
        assert_int_equal(loopback_sender(&loopback, carrier + 1, 501 * MS), 0);
        assert_int_equal(loopback_sender(&loopback, carrier, 510 * MS), 0);
    }
}

static void test_two_senders_and_a_timer(void **unused)
{
    (void)unused;
    struct loopback loopback = {0};
    loopback_send(&loopback, SENDER, false, 10 * MS);
    loopback_send(&loopback, RIVAL, false, 11 * MS);
    loopback_deliver(&loopback, KSOFTIRQD, 12 * MS);
    assert_int_equal(loopback_sender(&loopback, KSOFTIRQD, 12 * MS), 0);
    loopback_send(&loopback, RIVAL, false, 20 * MS);
    loopback_deliver(&loopback, RIVAL, 20 * MS);
    assert_int_equal(loopback_sender(&loopback, RIVAL, 20 * MS), RIVAL);
    loopback_send(&loopback, RIVAL, true, 200 * MS); // a retransmission, on top of it
    loopback_deliver(&loopback, RIVAL, 200 * MS);
    assert_int_equal(loopback_sender(&loopback, RIVAL, 200 * MS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_whoever_delivers_and_however_late),
        cmocka_unit_test(test_two_senders_and_a_timer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
