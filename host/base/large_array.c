#include "host/base/large_array.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGE_BYTES = 1 << 20,
    // A block of this size has a mapping to itself, which keeps the advice as it grows.
    OWN_MAPPING_BYTES = 32 << 20,
};

GArray *large_array_reserve(GArray *array, size_t count)
{
    size_t element_bytes = g_array_get_element_size(array), length = array->len;
    if (count * element_bytes < LARGE_BYTES)
        return array;
    g_array_set_size(array, MAX(count, OWN_MAPPING_BYTES / element_bytes))->len = length;
    size_t lead_bytes = (uintptr_t)array->data % getpagesize();
    madvise(array->data - lead_bytes, lead_bytes + malloc_usable_size(array->data), MADV_HUGEPAGE);
    return array;
}
