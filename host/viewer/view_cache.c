#include "host/viewer/view_cache.h"

#include "host/request/results.h"
#include "host/result/recording.h"
#include "host/viewer/result_list.h"

enum {
    MAX_OPEN = 3
};

struct view_cache {
    const struct arguments *arguments;
    const struct notifier *notifier;
    GPtrArray *all; // the last used last
};

static void opened_free(struct opened *opened)
{
    if (!opened)
        return;
    code_files_free(opened->code_files);
    profile_free(opened->profile);
    follower_free(opened->follower);
    g_free(opened->path);
    g_free(opened->fingerprint);
    g_free(opened);
}

DEFINE_OWNED(opened)

struct view_cache *view_cache_new(const struct arguments *arguments,
                                  const struct notifier *notifier)
{
    struct view_cache cache = {arguments, notifier,
                               g_ptr_array_new_with_free_func((GDestroyNotify)opened_free)};
    return g_memdup2(&cache, sizeof cache);
}

void view_cache_free(struct view_cache *cache)
{
    if (cache)
        g_ptr_array_unref(cache->all);
    g_free(cache);
}

// A follower does not look for a binary twice, but the collection may have fetched it since.
// Starting again only when the samples have doubled keeps the work in proportion.
static bool should_restart(const struct opened *opened)
{
    bool lacks = false;
    for (size_t i = 0; i < opened->profile->modules->len; i++) {
        const struct profile_module *module = profile_module(opened->profile, i);
        lacks |= module->symbols == PB__MODULE__SYMBOLS__MISSING && !module->is_kernel;
    }
    return lacks && opened->profile->samples->len >= 2 * opened->first_samples;
}

// `old` is NULL, or the same result as it was.
static struct opened *load(const struct view_cache *cache, const struct result *result,
                           struct opened *old, GError **error)
{
    owned(opened) opened = g_new0(struct opened, 1);
    opened->path = g_strdup(result_path(result));
    opened->is_running = recording_any_is_growing(result);
    opened->fingerprint = result_list_fingerprint(result);
    if (old && opened->is_running && !should_restart(old)) {
        opened->follower = g_steal_pointer(&old->follower);
        opened->first_samples = old->first_samples;
    }
    opened->profile =
        opened->is_running
            ? results_follow(cache->arguments, result, &opened->follower, cache->notifier, error)
            : results_load_one(cache->arguments, result, cache->notifier, error);
    if (!opened->profile || !(opened->code_files = code_files_new(cache->arguments, opened->profile,
                                                                  cache->notifier, error)))
        return NULL;
    opened->first_samples = opened->first_samples ?: opened->profile->samples->len;
    return g_steal_pointer(&opened);
}

struct opened *view_cache_get(struct view_cache *cache, const struct result *result, bool refresh,
                              GError **error)
{
    owned(opened) opened = NULL;
    for (size_t i = 0; i < cache->all->len && !opened; i++)
        if (g_str_equal(((struct opened *)cache->all->pdata[i])->path, result_path(result)))
            opened = g_ptr_array_steal_index(cache->all, i);
    owned(opened) old = NULL;
    g_autofree char *fingerprint = result_list_fingerprint(result);
    if (opened && (refresh || !opened->is_running) &&
        !g_str_equal(opened->fingerprint, fingerprint))
        old = g_steal_pointer(&opened);
    if (!opened && !(opened = load(cache, result, old, error)))
        return NULL;
    if (cache->all->len == MAX_OPEN)
        g_ptr_array_remove_index(cache->all, 0);
    g_ptr_array_add(cache->all, opened);
    return g_steal_pointer(&opened);
}
