// The profiles that the viewer has open.
#pragma once

#include "host/finalize/follower.h"
#include "host/request/code_files.h"
#include "host/result/result.h"

struct opened {
    char *path, *fingerprint;
    bool is_running;
    struct profile *profile;
    struct code_files *code_files;
    struct follower *follower; // while it runs
    size_t first_samples;      // when the follower began
};

struct view_cache;

// The arguments are the viewer's own, and are borrowed.
struct view_cache *view_cache_new(const struct arguments *arguments,
                                  const struct notifier *notifier);
void view_cache_free(struct view_cache *cache);
DEFINE_OWNED(view_cache)

// Valid until two more have been asked for. A running collection is read again only with `refresh`,
// so that one page's views agree with each other.
struct opened *view_cache_get(struct view_cache *cache, const struct result *result, bool refresh,
                              GError **error);
