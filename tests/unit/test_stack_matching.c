// Loops of known waits, of which every 31st has its stack.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/finalize/sources/waits/stack_matching.h"

enum {
    PERIOD = 31,
    STACKS = 8,
    US = 1000,
};

// A wait's true stack is kept as its tags.
static struct off_cpu *add(GArray *all, uint32_t stack, uint64_t length_ns)
{
    struct off_cpu item = {{.length_ns = length_ns, .tags = stack, .state = STATE_BLOCKED},
                           .waker = 1};
    if (all->len % PERIOD == PERIOD - 1) {
        item.origin = ORIGIN_SAMPLED;
        item.object = item.row.stack = stack;
    }
    g_array_append_val(all, item);
    return &g_array_index(all, struct off_cpu, all->len - 1);
}

static GArray *new_waits(void)
{
    return g_array_new(false, false, sizeof(struct off_cpu));
}

static void assert_totals(GArray *all)
{
    double true_ns[STACKS] = {0}, found_ns[STACKS] = {0};
    stack_matching_fill(all);
    for (size_t i = 0; i < all->len; i++) {
        const struct off_cpu *item = &g_array_index(all, struct off_cpu, i);
        assert_int_equal(item->object, item->row.stack);
        true_ns[item->row.tags] += item->row.length_ns;
        found_ns[item->row.stack] += item->row.length_ns;
    }
    for (int stack = 0; stack < STACKS; stack++)
        assert_in_range(found_ns[stack], true_ns[stack] * 0.98, true_ns[stack] * 1.02);
}

// With 8 steps, the gap after a sample of the second wait is seven times that after the first.
static void test_waits_of_one_length_share_evenly(void **unused)
{
    (void)unused;
    g_autoptr(GArray) all = new_waits();
    for (int i = 0; i < 8 * PERIOD * 100; i++)
        add(all, MIN(i % 8, 2) + 1, (i % 8 < 2 ? 5 : 900) * (uint64_t)US);
    assert_totals(all);
}

static void test_a_sample_may_shorten_its_wait(void **unused)
{
    (void)unused;
    g_autoptr(GArray) all = new_waits();
    for (int i = 0; i < 2 * PERIOD * 1000; i++) {
        struct off_cpu *item = add(all, i % 2 + 1, (i % 2 ? 24 : 20) * (uint64_t)US);
        item->row.length_ns -= item->origin ? 4 * US : 0;
    }
    assert_totals(all);
}

static void test_long_waits_take_no_brief_waits_stack(void **unused)
{
    (void)unused;
    g_autoptr(GArray) all = new_waits();
    struct off_cpu *polled = add(all, 2, UINT64_C(2000) * US);
    polled->origin = ORIGIN_POLLED;
    polled->object = polled->row.stack = 2;
    add(all, 2, UINT64_C(2100) * US);
    add(all, 0, UINT64_C(9000) * US); // like no other, so its stack stays unknown
    for (int i = 0; i < 10000; i++)
        add(all, 1, UINT64_C(5) * US);
    assert_totals(all);
}

static void test_threads_and_wakers_are_kept_apart(void **unused)
{
    (void)unused;
    g_autoptr(GArray) all = new_waits();
    for (uint32_t i = 0; i < 4 * PERIOD * 10; i++) {
        struct off_cpu *item = add(all, i % 4 + 1, UINT64_C(5) * US);
        item->row.thread = i % 2;
        item->row.waker = item->waker = i / 2 % 2 + 1;
    }
    // No wait that this waker has ended has a stack, and the thread has only one other.
    struct off_cpu *item = add(all, 5, UINT64_C(5) * US);
    *item = (struct off_cpu){item->row, 5, 2, ORIGIN_SAMPLED};
    item->row.thread = item->row.waker = 2;
    item->row.stack = 5;
    item = add(all, 5, UINT64_C(5) * US);
    item->row.thread = 2;
    item->row.waker = item->waker = 3;
    stack_matching_fill(all);
    for (size_t i = 0; i < all->len; i++)
        assert_int_equal(g_array_index(all, struct off_cpu, i).row.stack,
                         g_array_index(all, struct off_cpu, i).row.tags);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_of_one_length_share_evenly),
        cmocka_unit_test(test_a_sample_may_shorten_its_wait),
        cmocka_unit_test(test_long_waits_take_no_brief_waits_stack),
        cmocka_unit_test(test_threads_and_wakers_are_kept_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
