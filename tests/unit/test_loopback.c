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

enum {
    TIMER = 1,
    NET_RX = 3,
};

// Whom a wake-up in one softirq is charged to.
static uint32_t run_softirq(struct loopback *loopback, uint32_t carrier, unsigned number)
{
    loopback_begin_softirq(loopback, carrier, number);
    if (number == NET_RX)
        loopback_send(loopback, carrier, true, 500 * MS); // the acknowledgement
    uint32_t sender = loopback_sender(loopback, carrier, 500 * MS);
    loopback_end_softirq(loopback);
    return sender;
}

static void test_whoever_delivers_and_however_late(void **unused)
{
    (void)unused;
    for (uint32_t carrier = SENDER; carrier <= KSOFTIRQD; carrier++) {
        struct loopback loopback = {0};
        loopback_send(&loopback, SENDER, false, 10 * MS);
        assert_int_equal(run_softirq(&loopback, carrier, TIMER), 0);
        assert_int_equal(run_softirq(&loopback, carrier, NET_RX), SENDER);
        assert_int_equal(run_softirq(&loopback, carrier, TIMER), 0);
        assert_int_equal(run_softirq(&loopback, carrier, NET_RX), 0);
    }
}

static void test_two_senders_a_timer_and_a_stranger(void **unused)
{
    (void)unused;
    struct loopback loopback = {0};
    run_softirq(&loopback, KSOFTIRQD, TIMER);
    loopback_send(&loopback, SENDER, false, 10 * MS);
    loopback_send(&loopback, RIVAL, false, 11 * MS);
    assert_int_equal(run_softirq(&loopback, KSOFTIRQD, NET_RX), 0);
    loopback_send(&loopback, RIVAL, true, 20 * MS); // a retransmission, on top of it
    assert_int_equal(run_softirq(&loopback, RIVAL, NET_RX), 0);
    loopback_send(&loopback, 0, false, 30 * MS);
    assert_int_equal(run_softirq(&loopback, 0, NET_RX), STRANGER_TID);
}

static void test_without_softirqs_and_on_an_old_kernel(void **unused)
{
    (void)unused;
    for (int is_old = 0; is_old <= 1; is_old++) {
        struct loopback loopback = {0};
        loopback_send(&loopback, RIVAL, is_old, 9 * MS);
        loopback_send(&loopback, SENDER, is_old, 10 * MS);
        assert_int_equal(loopback_sender(&loopback, SENDER, 11 * MS), SENDER);
        assert_int_equal(loopback_sender(&loopback, KSOFTIRQD, 11 * MS), 0);
        assert_int_equal(loopback_sender(&loopback, SENDER, 20 * MS), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_whoever_delivers_and_however_late),
        cmocka_unit_test(test_two_senders_a_timer_and_a_stranger),
        cmocka_unit_test(test_without_softirqs_and_on_an_old_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
