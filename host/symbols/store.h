// Finds the binaries that a target ran, by identity and never by name alone.
#pragma once

#include "host/base/autoptr.h"
#include "host/base/file_parts.h"
#include "host/base/notifier.h"
#include "host/symbols/binary.h"
#include "proto/identity.h"

// Members are copied.
struct store_options {
    // NULL-terminated. Directories, searched recursively, or single files.
    const char *const *search_paths;
    const char *cache_dir;      // created on first use, private to the user; NULL: no cache
    uint64_t cache_limit_bytes; // 0: 2 GiB
    const char *debug_dir;      // the host's separate debug files; NULL: /usr/lib/debug
    bool debuginfod;            // asks the servers in DEBUGINFOD_URLS
    struct notifier notifier;
};

struct store_request {
    struct identity identity;
    const char *target_path; // untrusted
    // The last resort, or NULL: writes the target's copy to `fd`, blocking until done.
    bool (*fetch)(void *context, int fd, GError **error);
    void *fetch_context;
    // Optional, and used in place of `fetch` if the link is slow. The binary goes on fetching
    // from it whenever it is used.
    struct parts_source parts;
    uint32_t file_id;        // for `parts`
    const char *target_name; // as the user gave it; parts from other targets are not used
};

// Belongs to one thread at a time.
struct store;

struct store *store_new(const struct store_options *options);
void store_free(struct store *store);
DEFINE_OWNED(store)

// Looks in the search paths, the cache, at `target_path` on the host, on debuginfod and on the
// target, then for debug data in the search paths, the host's debug directories and on debuginfod.
// Returns the same binary for the same identity, though each target has its own sparse one. A
// binary holds a few descriptors open until the store is freed. The error says why there is none;
// asking again searches again.
struct binary *store_find(struct store *store, const struct store_request *request, GError **error);

// A source file in the search paths, as tree_sources_find gives it.
char *store_find_source(struct store *store, const char *path, bool *is_ambiguous);

// The vmlinux with that build ID and a symbol table, from the search paths or debuginfod, or NULL.
// Its addresses are those of the link, before any KASLR shift. It may be a debug-only file.
struct binary *store_find_kernel(struct store *store, const struct identity *identity);
