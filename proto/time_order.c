#include "proto/time_order.h"

static bool precedes(const struct timed *one, const struct timed *other)
{
    return one->time_ns != other->time_ns ? one->time_ns < other->time_ns : one->rank < other->rank;
}

void time_order_add(struct buffer *heap, struct timed timed)
{
    size_t at = BUFFER_COUNT(heap, struct timed);
    buffer_append(heap, &timed, sizeof timed);
    struct timed *all = BUFFER_ITEMS(heap, struct timed);
    for (; at && precedes(&timed, &all[(at - 1) / 2]); at = (at - 1) / 2)
        all[at] = all[(at - 1) / 2];
    all[at] = timed;
}

bool time_order_take(struct buffer *heap, uint64_t until_ns, struct timed *first)
{
    struct timed *all = BUFFER_ITEMS(heap, struct timed);
    if (!heap->size || all->time_ns > until_ns)
        return false;
    *first = *all;
    heap->size -= sizeof *all;
    size_t last = BUFFER_COUNT(heap, struct timed), at = 0;
    for (size_t child; (child = 2 * at + 1) < last; at = child) {
        child += child + 1 < last && precedes(&all[child + 1], &all[child]);
        if (!precedes(&all[child], &all[last]))
            break;
        all[at] = all[child];
    }
    all[at] = all[last];
    return true;
}
