// Copies of the binaries that were profiled, named by identity. Several processes may share one
// directory: a file appears whole or not at all, and one that is open survives its removal.
#pragma once

#include "host/base/notifier.h"
#include "host/symbols/elf/compressed.h"

struct cache;

// `dir` is copied; with NULL nothing is ever kept. `notifier` must outlive the cache.
struct cache *cache_new(const char *dir, uint64_t limit_bytes, const struct notifier *notifier);
void cache_free(struct cache *cache);

// The verified copy, or NULL.
struct elf_file *cache_get(struct cache *cache, const struct identity *identity);

// Copies `file` in, replacing any older copy, and drops the least recently used files
// above the limit. Returns the copy, or NULL if it was not kept. Warns about the first failure.
struct elf_file *cache_put(struct cache *cache, const struct identity *identity,
                           const struct elf_file *file);

// As sparse_file_load, from the cache's file of that name, which ends in SPARSE_FILE_SUFFIX.
void cache_get_parts(struct cache *cache, const char *name, struct sparse_file **sparse);

// `saved` is from sparse_file_save, and replaces the parts that were there.
void cache_put_parts(struct cache *cache, const char *name, GBytes *saved);

// Unpacked debug sections. They are written in the background, until the cache is freed. `cache`
// may be NULL.
struct section_cache cache_for_sections(struct cache *cache);
