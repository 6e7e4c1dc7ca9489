// Finds the separate debug files of a binary: by build ID, by .gnu_debuglink, and dwz's.
#pragma once

#include "host/symbols/elf/file_set.h"
#include "host/symbols/find/cache.h"
#include "host/symbols/find/debug_server.h"
#include "host/symbols/find/search_index.h"

// After an identity, these make the names that binary_each_file gives to separate files.
#define DEBUG_FILE_SUFFIX ".debug"
#define SYMBOL_FILE_SUFFIX ".sym"

struct debug_search {
    struct search_index *index;
    struct cache *cache;         // or NULL
    const char *debug_dir;       // laid out like /usr/lib/debug
    struct debug_server *server; // or NULL
    const struct notifier *notifier;
    const struct identity *identity;
    const char *target_path; // untrusted, and only ever a hint of where to look
};

// Adds to `files`, which has code, what it lacks. Only verified files are added. DWARF whose dwz
// file is missing is taken out, with a warning.
void debug_files_complete(const struct debug_search *search, struct file_set *files);

// Appends copies of the paths under the search paths that have the same base name as `link`.
void debug_files_add_namesakes(const struct debug_search *search, GPtrArray *paths,
                               const char *link);
