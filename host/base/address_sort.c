#include "host/base/address_sort.h"

#include <stdint.h>
#include <string.h>

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    LEAST_COUNT = 128, // fewer are quicker to compare
};

struct entry {
    uint64_t addr;
    size_t index;
};

// A radix sort, which skips the bits that all share. Returns the one of the two that is sorted.
static struct entry *sort_entries(struct entry *from, struct entry *to, size_t count)
{
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= from[i].addr ^ from[0].addr;
    while (varying) {
        unsigned shift = __builtin_ctzll(varying);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        uint32_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            places[(from[i].addr >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[(from[i].addr >> shift) % DIGITS]++] = from[i];
        struct entry *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

// Moves each element to its place, one cycle of the permutation at a time.
static void permute(char *elements, size_t size, struct entry *sorted, size_t count)
{
    g_autofree char *held = g_malloc(size);
    for (size_t first = 0; first < count; first++) {
        if (sorted[first].index == first)
            continue;
        memcpy(held, elements + first * size, size);
        for (size_t at = first, from; sorted[at].index != at; at = from) {
            from = sorted[at].index;
            memcpy(elements + at * size, from == first ? held : elements + from * size, size);
            sorted[at].index = at;
        }
    }
}

static int call_compare(const void *a, const void *b, void *compare)
{
    return (*(GCompareFunc *)compare)(a, b);
}

void address_sort(GArray *array, GCompareFunc compare)
{
    size_t count = array->len, size = g_array_get_element_size(array);
    if (count < LEAST_COUNT) {
        g_array_sort(array, compare);
        return;
    }
    g_autofree struct entry *entries = g_new(struct entry, 2 * count);
    for (size_t i = 0; i < count; i++) {
        memcpy(&entries[i].addr, array->data + i * size, sizeof entries[i].addr);
        entries[i].index = i;
    }
    struct entry *sorted = sort_entries(entries, entries + count, count);
    permute(array->data, size, sorted, count);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && sorted[end].addr == sorted[first].addr;)
            end++;
        if (end - first > 1)
            g_qsort_with_data(array->data + first * size, (int)(end - first), size, call_compare,
                              &compare);
    }
}
