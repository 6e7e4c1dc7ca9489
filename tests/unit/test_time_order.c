#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glib.h>

#include "proto/time_order.h"

enum {
    ITEMS = 2000
};

// Against a search of all that is waiting.
static void test_the_earliest_comes_first(void **unused)
{
    (void)unused;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct buffer heap = {0};
    static uint64_t waiting_ns[ITEMS];
    for (size_t added = 0; added < ITEMS; added++) {
        waiting_ns[added] = g_rand_int_range(random, 0, 100);
        time_order_add(&heap, (struct timed){waiting_ns[added], added, &waiting_ns[added]});
        uint64_t until_ns = g_rand_int_range(random, 0, 50), *least = waiting_ns;
        for (size_t i = 0; i <= added; i++)
            least = waiting_ns[i] < *least ? &waiting_ns[i] : least;
        struct timed first = {0};
        time_order_take(&heap, until_ns, &first);
        assert_ptr_equal(first.item, *least <= until_ns ? least : NULL);
        *least = first.item ? UINT64_MAX : *least;
    }
    buffer_release(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_earliest_comes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
