#include "host/base/huge_heap.h"

#include <glib.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/base/memory_limit.h"

enum {
    HEAP_BYTES = 48 << 20,
    OWN_MAPPING_BYTES = 4 << 20,
    USUAL_PAD_BYTES = 128 << 10,
    LEAST_LIMIT_BYTES = 1 << 30,
};

void huge_heap_start(void)
{
    // A thread's own arena grows by a page at a time, with a system call for each.
    mallopt(M_ARENA_MAX, 1);
    if (memory_limit_bytes() < LEAST_LIMIT_BYTES)
        return;
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP_BYTES);
    // The advice does not pass to what the heap grows by later, so it grows now.
    char *begin = sbrk(0);
    mallopt(M_TOP_PAD, HEAP_BYTES);
    void *volatile block = g_malloc(OWN_MAPPING_BYTES / 2);
    mallopt(M_TOP_PAD, USUAL_PAD_BYTES);
    madvise(begin, (char *)sbrk(0) - begin, MADV_HUGEPAGE);
    g_free(block);
}
