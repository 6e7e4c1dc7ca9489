#include "host/finalize/sources/waits/stack_matching.h"

enum {
    // The most by which the taking of a stack is thought to change the length of its own wait.
    DISTORTION_NS = 30000,
    BRIEF_NS = 8 * DISTORTION_NS,
};

struct entry {
    uint64_t group, length_ns;
    struct off_cpu *item;
};

static int compare_entries(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;
    if (first->group != second->group)
        return first->group < second->group ? -1 : 1;
    if (first->length_ns != second->length_ns)
        return first->length_ns < second->length_ns ? -1 : 1;
    return (first->item > second->item) - (first->item < second->item);
}

static uint64_t group_of(const struct off_cpu *item, bool by_waker)
{
    const struct state_row *row = &item->row;
    uint32_t waker = row->waker && !by_waker ? UINT32_MAX : item->waker;
    return (uint64_t)row->thread << 32 | waker << 1 | row->is_forced;
}

static bool has_own_stack(const struct entry *entry)
{
    return entry->item->origin == ORIGIN_SAMPLED || entry->item->origin == ORIGIN_POLLED;
}

static uint64_t distance_ns(const struct entry *a, const struct entry *b)
{
    return b ? MAX(a->length_ns, b->length_ns) - MIN(a->length_ns, b->length_ns) : UINT64_MAX;
}

static bool is_like(const struct entry *a, const struct entry *b)
{
    return b && distance_ns(a, b) <= a->length_ns / 4 + DISTORTION_NS;
}

// The entries are in order of length. A long wait takes the stack of the one nearest in length.
// That would not do for brief ones, whose samples are distorted, so those go by rank: each sample
// stands for the same number of waits. Nearness in time would not do either, since in a loop the
// gap after a sample depends on which of the loop's waits that was.
static void fill_group(const struct entry *first, const struct entry *end, GPtrArray *samples)
{
    g_ptr_array_set_size(samples, 0);
    for (const struct entry *entry = first; entry < end; entry++)
        if (entry->item->origin == ORIGIN_SAMPLED)
            g_ptr_array_add(samples, (void *)entry);
    const struct entry *shorter = NULL, *longer = first;
    uint64_t rank = 0, others = end - first - samples->len;
    for (const struct entry *entry = first; entry < end; entry++) {
        shorter = has_own_stack(entry) ? entry : shorter;
        rank += entry->item->origin != ORIGIN_SAMPLED;
        if (entry->item->origin != ORIGIN_NONE)
            continue;
        while (longer < end && (longer < entry || !has_own_stack(longer)))
            longer++;
        const struct entry *match = samples->len && entry->length_ns < BRIEF_NS
                                        ? samples->pdata[(rank - 1) * samples->len / others]
                                        : NULL;
        if (!is_like(entry, match))
            match = longer < end && distance_ns(entry, longer) < distance_ns(entry, shorter)
                        ? longer
                        : shorter;
        if (!is_like(entry, match))
            continue;
        entry->item->row.stack = match->item->row.stack;
        entry->item->object = match->item->object;
        entry->item->origin = ORIGIN_MATCHED;
    }
}

// Returns whether a wait that a thread has ended is still without a stack.
static bool fill_groups(GArray *all, bool by_waker)
{
    struct off_cpu *items = (struct off_cpu *)(void *)all->data;
    g_autofree struct entry *entries = g_new(struct entry, all->len);
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    for (size_t i = 0; i < all->len; i++)
        entries[i] =
            (struct entry){group_of(&items[i], by_waker), items[i].row.length_ns, &items[i]};
    qsort(entries, all->len, sizeof *entries, compare_entries);
    for (size_t first = 0, end = 0; first < all->len; first = end) {
        while (end < all->len && entries[end].group == entries[first].group)
            end++;
        fill_group(&entries[first], &entries[end], samples);
    }
    for (size_t i = 0; i < all->len; i++)
        if (items[i].origin == ORIGIN_NONE && items[i].row.waker)
            return true;
    return false;
}

// In a large pool of threads, most pairs of a waiter and a waker have no sample of their own.
void stack_matching_fill(GArray *all)
{
    if (all->len && fill_groups(all, true))
        fill_groups(all, false);
}
