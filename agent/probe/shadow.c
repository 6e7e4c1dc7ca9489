#include "agent/probe/shadow.h"

#include "agent/probe/reserve.h"

// What loses a race stays untouched, and costs only addresses.
static void *grow(void *volatile *place, size_t size_bytes, struct link *link)
{
    void *fresh = *place ? NULL : reserve_take(link, size_bytes, true);
    if (fresh && MACHINE_SWAP(place, NULL, fresh))
        link_own(link, system_page_bytes);
    return *place;
}

uint8_t *shadow_add(struct shadow *shadow, uintptr_t index, struct link *link)
{
    struct shadow_branch *branch =
        grow((void *volatile *)&shadow->branches[SHADOW_BRANCH(index)], sizeof *branch, link);
    struct shadow_leaf *leaf =
        branch ? grow((void *volatile *)&branch->leaves[SHADOW_LEAF(index)], sizeof *leaf, link)
               : NULL;
    if (!leaf)
        return NULL;
    leaf->is_touched[SHADOW_BYTE(index) >> SHADOW_PAGE_BITS] = true;
    link_own(link, 1 << SHADOW_PAGE_BITS);
    return &leaf->bytes[SHADOW_BYTE(index)];
}
