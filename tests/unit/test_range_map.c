#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "host/base/range_map.h"

enum {
    SPACE = 64,
    RANGES = 12,
    ROUNDS = 2000
};

// The rule of range_map_seal, by linear search.
static const struct range *winner(const struct range *ranges, uint64_t addr)
{
    const struct range *best = NULL;
    for (const struct range *range = ranges; range < ranges + RANGES; range++) {
        if (addr < range->start || addr >= range->end)
            continue;
        if (!best || range->start > best->start ||
            (range->start == best->start && range->end < best->end))
            best = range;
    }
    return best;
}

static void overlaps_resolve_as_a_linear_search_does(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        struct range ranges[RANGES];
        struct range_map map = {0};
        for (int i = 0; i < RANGES; i++) {
            ranges[i].start = g_rand_int_range(random, 0, SPACE);
            ranges[i].end = g_rand_int_range(random, 0, SPACE);
            ranges[i].value = i;
            range_map_add(&map, ranges[i].start, ranges[i].end, i);
        }
        range_map_seal(&map);
        for (uint64_t addr = 0; addr < SPACE; addr++) {
            const struct range *found = range_map_find(&map, addr), *best = winner(ranges, addr);
            assert_int_equal(found ? found->value : RANGES, best ? best->value : RANGES);
        }
        range_map_clear(&map);
    }
}

static void bounds_are_those_of_the_piece_or_the_gap(void **state G_GNUC_UNUSED)
{
    struct range_map map = {0};
    assert_true(range_map_bounds(&map, 5).end == UINT64_MAX);
    range_map_add(&map, 30, 40, 0);
    range_map_add(&map, 10, 20, 0);
    range_map_seal(&map);
    const uint64_t cases[][3] = {{9, 0, 10}, {10, 10, 20}, {20, 20, 30}, {40, 40, UINT64_MAX}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_int_equal(range_map_bounds(&map, cases[i][0]).start, cases[i][1]);
        assert_int_equal(range_map_bounds(&map, cases[i][0]).end, cases[i][2]);
    }
    range_map_clear(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlaps_resolve_as_a_linear_search_does),
        cmocka_unit_test(bounds_are_those_of_the_piece_or_the_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
