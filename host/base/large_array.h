// Arrays of millions of rows, for which faulting in small pages would be a third of the work.
#pragma once

#include <glib.h>

// Makes room for so many elements in all, and asks for huge pages if that is much.
GArray *large_array_reserve(GArray *array, size_t count);
