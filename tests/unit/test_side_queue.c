// Readings at fair moments give fair shares, whatever the length of a thread's bursts.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "agent/os/random.h"
#include "agent/sources/side/queue.h"

enum {
    PERIOD = 1000,
    SAMPLES = 200000,
};

// Each burst's first half is in frame 1, and its second in frame 2. The last reading alone would
// give the first 62% where a burst is as long as the period.
static void test_halves_of_a_burst_get_the_same(void **state)
{
    (void)state;
    for (uint64_t burst = 125; burst <= 4000; burst *= 2) {
        struct side_queue queue = {0};
        uint32_t random = 1, counts[3] = {0};
        uint64_t cycle = burst + 3001, reading_at = 0;
        for (uint64_t used = 0; used < (uint64_t)SAMPLES * 997; used += 997) {
            for (; reading_at < used / burst * cycle + used % burst;
                 reading_at += PERIOD / 2 + random_below(&random, PERIOD))
                if (reading_at % cycle < burst)
                    side_queue_add(
                        &queue, &(struct side_reading){.frame = 1 + reading_at % cycle * 2 / burst},
                        PERIOD);
            const struct side_reading *charged = side_queue_take(&queue, 997, (uint64_t)8 * PERIOD);
            counts[charged ? charged->frame : 0]++;
        }
        assert_in_range(counts[0], 0, SAMPLES / 100);
        assert_in_range(1000 * counts[1] / (counts[1] + counts[2]), 475, 525);
    }
}

static void test_a_reading_does_not_stand_for_ever(void **state)
{
    (void)state;
    struct side_queue queue = {0};
    unsigned count = 0;
    assert_null(side_queue_take(&queue, PERIOD, PERIOD));
    side_queue_add(&queue, &(struct side_reading){.frame = 1}, PERIOD);
    while (count < 100 && side_queue_take(&queue, PERIOD, (uint64_t)8 * PERIOD))
        count++;
    assert_in_range(count, 9, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_halves_of_a_burst_get_the_same),
        cmocka_unit_test(test_a_reading_does_not_stand_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
