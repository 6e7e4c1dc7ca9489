// Sorts by address several times faster than by comparing: a large program has 100,000 symbols.
#pragma once

#include <glib.h>

// A stable sort of structures that begin with a uint64_t. `compare` must order them by that first.
void address_sort(GArray *array, GCompareFunc compare);
