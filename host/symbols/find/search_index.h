// The files under the user's search paths. Each kind of work is done once, and only when a
// question needs it: listing the names, reading the build IDs, hashing the files that have none.
#pragma once

#include "host/base/notifier.h"
#include "host/symbols/elf/elf_file.h"

struct search_index;

// `paths` is NULL-terminated or NULL, and is copied. `notifier` must outlive the index.
struct search_index *search_index_new(const char *const *paths, const struct notifier *notifier);
void search_index_free(struct search_index *index);

// Both return paths in search order, owned by the index and never NULL. A file may have changed
// since it was indexed: verify it when opening it.
const GPtrArray *search_index_by_name(struct search_index *index, const char *base_name);
const GPtrArray *search_index_by_identity(struct search_index *index,
                                          const struct identity *identity);

// Whether the first `length` bytes of an indexed path are a search path, or a directory above one.
bool search_index_is_root(const struct search_index *index, const char *path, size_t length);
