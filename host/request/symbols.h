// Where the command line and a result say that symbols and sources are.
#pragma once

#include "host/base/notifier.h"
#include "host/finalize/finalizer.h"
#include "host/request/arguments.h"

// The absolute paths of -search-dir and -upload, and of -source-search-dir, NULL-terminated. Each
// fails if one does not exist.
GPtrArray *symbols_search_paths(const struct arguments *arguments, GError **error);
GPtrArray *symbols_source_paths(const struct arguments *arguments, GError **error);

// Appends those of a result's own paths that still exist.
void symbols_add_earlier(GPtrArray *all, char *const *paths, size_t count);

// Puts a result's archived binaries first, if it has any.
void symbols_add_archive(GPtrArray *all, const char *result_path);

// Each looks in those paths and the user's cache.
struct store *symbols_store(const struct arguments *arguments, const GPtrArray *search_paths,
                            const struct notifier *notifier);
struct finalizer *symbols_finalizer(const struct arguments *arguments,
                                    const GPtrArray *search_paths, const struct notifier *notifier);

// Warns of the search directories that do not exist, and takes them out.
void symbols_drop_missing(struct arguments *arguments, const struct notifier *notifier);

// VTune's scripts put the kind of search first, as in all:rp=DIR.
const char *symbols_without_kind(const char *text);
