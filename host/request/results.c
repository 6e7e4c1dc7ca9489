#include "host/request/results.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "host/base/huge_heap.h"
#include "host/finalize/draft.h"
#include "host/profile/spans.h"
#include "host/request/symbols.h"
#include "host/result/recording.h"

static GPtrArray *open_all(char **paths, const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)result_free);
    for (size_t i = 0; !i || (*paths && paths[i]); i++)
        if (!result_open(paths[i], results, error))
            return NULL;
    if (!*paths)
        notifier_say(notifier, NOTICE_STATUS, "using the result %s",
                     result_path(results->pdata[0]));
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    for (size_t i = 0; i < results->len; i++)
        if (!g_hash_table_add(seen, realpath(result_path(results->pdata[i]), NULL) ?: strdup("")))
            g_ptr_array_remove_index(results, i--);
    return g_steal_pointer(&results);
}

GPtrArray *results_open(const struct arguments *arguments, const struct notifier *notifier,
                        GError **error)
{
    return open_all(arguments_all(arguments, OPTION_RESULT_DIR), notifier, error);
}

static GPtrArray *list_recordings(const struct result *const *results, size_t count)
{
    GPtrArray *recordings = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++) {
        g_autofree char **found = result_recordings(results[i]);
        for (char **path = found; *path; path++)
            g_ptr_array_add(recordings, *path);
    }
    return recordings;
}

static GPtrArray *find_recordings(char **paths, const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) results = open_all(paths, notifier, error);
    return results ? list_recordings((const struct result **)results->pdata, results->len) : NULL;
}

GPtrArray *results_recordings(const struct arguments *arguments, const struct notifier *notifier,
                              GError **error)
{
    return find_recordings(arguments_all(arguments, OPTION_RESULT_DIR), notifier, error);
}

static bool read_stored(struct profile *profile, const char *recording, GError **error)
{
    g_autofree char *path = result_profile_path(recording);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_fail(error, "cannot read %s: %s.", path, g_strerror(errno));
    bool read = profile_read(profile, fd, error);
    close(fd);
    if (!read)
        g_prefix_error(error, "cannot read %s: ", path);
    return read;
}

void results_add_search_paths(GPtrArray *all, const char *recording)
{
    owned(profile) old = profile_new();
    if (read_stored(old, recording, NULL))
        symbols_add_earlier(all, profile_target(old, 0)->facts->search_paths,
                            profile_target(old, 0)->facts->n_search_paths);
}

// Also looks wherever the collection and the last finalizing did.
static GPtrArray *find_search_paths(const struct arguments *arguments, const GPtrArray *recordings,
                                    GError **error)
{
    GPtrArray *search_paths = symbols_search_paths(arguments, error);
    for (size_t i = 0; search_paths && i < recordings->len; i++) {
        g_autofree char *result_path = g_path_get_dirname(recordings->pdata[i]);
        symbols_add_archive(search_paths, result_path);
        g_auto(GStrv) first = finalizer_search_paths(recordings->pdata[i]);
        symbols_add_earlier(search_paths, first, g_strv_length(first));
        results_add_search_paths(search_paths, recordings->pdata[i]);
    }
    return search_paths;
}

static struct finalizer *finalize(const struct arguments *arguments, const GPtrArray *recordings,
                                  const struct fetcher *fetchers, const struct notifier *notifier,
                                  GError **error)
{
    huge_heap_start();
    g_autoptr(GPtrArray) search_paths = find_search_paths(arguments, recordings, error);
    if (!search_paths)
        return NULL;
    struct finalizer *finalizer = symbols_finalizer(arguments, search_paths, notifier);
    for (size_t i = 0; i < recordings->len; i++) {
        finalizer_add(finalizer, recordings->pdata[i], fetchers ? fetchers[i] : (struct fetcher){0},
                      HEAD_START_NONE);
        finalizer_close(finalizer, i, recording_is_growing(recordings->pdata[i]));
    }
    finalizer_start(finalizer);
    return finalizer;
}

static bool has_profile(const char *recording)
{
    g_autofree char *path = result_profile_path(recording);
    return access(path, F_OK) == 0;
}

// Whether the cache has fewer parts of a binary than the old profile was made from.
static bool lacks_parts(const struct profile *old, const struct profile_module *had,
                        const struct profile *new, const struct profile_module *has)
{
    uint64_t were_whole = profile_target(old, 0)->facts->whole_stacks;
    uint64_t are_whole = profile_target(new, 0)->facts->whole_stacks;
    return has->symbols > PB__MODULE__SYMBOLS__MISSING && *has->problem &&
           (are_whole < were_whole || (are_whole == were_whole && !*had->problem));
}

static bool check_nothing_lost(const char *recording, int draft_fd, GError **error)
{
    owned(profile) old = profile_new();
    owned(profile) new = profile_new();
    if (!read_stored(old, recording, NULL))
        return true;
    if (!profile_read(new, draft_fd, error))
        return false;
    if (profile_target(new, 0)->facts->samples < profile_target(old, 0)->facts->samples)
        return error_fail(
            error, "cannot finalize %s again without losing samples, so its profile is kept: %s.",
            recording,
            *profile_target(new, 0)->facts->fault ? profile_target(new, 0)->facts->fault
                                                  : "it is damaged");
    for (size_t i = 0; i < old->modules->len; i++)
        for (size_t j = 0; j < new->modules->len; j++) {
            const struct profile_module *had = profile_module(old, i),
                                        *has = profile_module(new, j);
            if (g_str_equal(has->identity, had->identity) && g_str_equal(has->path, had->path) &&
                (has->symbols < had->symbols || lacks_parts(old, had, new, has)))
                return error_fail(error,
                                  "cannot finalize %s again without losing the symbols of %s, so "
                                  "its profile is kept. Give the build that ran with -search-dir.",
                                  recording, had->path);
        }
    return true;
}

bool results_lacks_binaries(const char *recording)
{
    owned(profile) profile = profile_new();
    bool lacks = !read_stored(profile, recording, NULL);
    for (size_t i = 0; !lacks && i < profile->modules->len; i++)
        lacks = *profile_module(profile, i)->problem;
    return lacks;
}

bool results_finalize(const struct arguments *arguments, const GPtrArray *recordings,
                      const struct fetcher *fetchers, const struct notifier *notifier,
                      GError **error)
{
    for (size_t i = 0; i < recordings->len; i++)
        if (recording_is_growing(recordings->pdata[i]))
            return error_fail(error,
                              "cannot finalize %s: it is still being collected. Stop it first.",
                              (char *)recordings->pdata[i]);
    owned(finalizer) finalizer = finalize(arguments, recordings, fetchers, notifier, error);
    for (size_t i = 0; finalizer && i < recordings->len; i++) {
        int fd = finalizer_draft(finalizer, i, error);
        if (fd < 0 || !check_nothing_lost(recordings->pdata[i], fd, error) ||
            !draft_store(fd, recordings->pdata[i], error))
            return false;
    }
    return finalizer;
}

// Reads the drafts of recordings that have no profile, and stores them where that is possible.
static bool read_unfinalized(struct profile *profile, const struct arguments *arguments,
                             const GPtrArray *recordings, const struct notifier *notifier,
                             GError **error)
{
    g_autofree bool *growing = g_new(bool, recordings->len);
    for (size_t i = 0; i < recordings->len; i++)
        growing[i] = recording_is_growing(recordings->pdata[i]);
    owned(finalizer) finalizer = finalize(arguments, recordings, NULL, notifier, error);
    if (!finalizer)
        return false;
    for (size_t i = 0; i < recordings->len; i++) {
        g_autoptr(GError) problem = NULL;
        int fd = finalizer_draft(finalizer, i, &problem);
        if (fd < 0 && !profile->targets->len && i + 1 == recordings->len) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        if (fd < 0)
            notifier_say(notifier, NOTICE_WARNING, "%s", problem->message);
        else if (!profile_read(profile, fd, error))
            return false;
        else if (!growing[i] && !has_profile(recordings->pdata[i]))
            draft_store(fd, recordings->pdata[i], NULL);
        profile->lacks_recordings |= fd < 0;
    }
    return true;
}

static struct profile *load(const struct arguments *arguments, const GPtrArray *recordings,
                            const struct notifier *notifier, GError **error)
{
    owned(profile) profile = profile_new();
    g_autoptr(GPtrArray) unfinalized = g_ptr_array_new();
    for (size_t i = 0; i < recordings->len; i++)
        g_ptr_array_add(profile->result_paths, g_path_get_dirname(recordings->pdata[i]));
    for (size_t i = 0; i < recordings->len; i++)
        if (!has_profile(recordings->pdata[i]))
            g_ptr_array_add(unfinalized, recordings->pdata[i]);
        else if (!read_stored(profile, recordings->pdata[i], error))
            return NULL;
    if (unfinalized->len && !read_unfinalized(profile, arguments, unfinalized, notifier, error))
        return NULL;
    return g_steal_pointer(&profile);
}

static struct profile *load_paths(const struct arguments *arguments, char **paths,
                                  const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) recordings = find_recordings(paths, notifier, error);
    return recordings ? load(arguments, recordings, notifier, error) : NULL;
}

struct profile *results_load(const struct arguments *arguments, const struct notifier *notifier,
                             GError **error)
{
    return load_paths(arguments, arguments_all(arguments, OPTION_RESULT_DIR), notifier, error);
}

// By the wall clock, and never empty.
static struct span time_of(const struct profile *profile)
{
    return (struct span){profile->start_wall_ns,
                         profile->start_wall_ns + MAX(profile_end_ns(profile), 1)};
}

// A result may have been named twice, or copied.
static bool has_copy(const GPtrArray *profiles, const struct profile *profile)
{
    for (size_t i = 0; i < profiles->len; i++) {
        const struct profile *other = profiles->pdata[i];
        if (other->start_wall_ns == profile->start_wall_ns &&
            other->targets->len == profile->targets->len)
            return true;
    }
    return false;
}

GPtrArray *results_load_baselines(const struct arguments *arguments,
                                  const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free),
                         runs = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free),
                         paths = g_ptr_array_new();
    g_autoptr(GArray) times = spans_new();
    for (char **path = arguments_all(arguments, OPTION_BASELINE); *path; path++) {
        owned(profile) part = load_paths(arguments, (char *[]){*path, NULL}, notifier, error);
        if (!part)
            return NULL;
        if (has_copy(parts, part))
            continue;
        spans_add(times, time_of(part).begin_ns, time_of(part).end_ns);
        g_ptr_array_add(paths, *path);
        g_ptr_array_add(parts, g_steal_pointer(&part));
    }
    spans_merge(times);
    for (size_t i = 0; i < times->len; i++) {
        const struct span *time = &g_array_index(times, struct span, i);
        g_autoptr(GPtrArray) own_paths = g_ptr_array_new_null_terminated(1, NULL, true);
        owned(profile) run = NULL;
        for (size_t j = 0; j < parts->len; j++) {
            const struct profile *part = parts->pdata[j];
            if (!part || part->start_wall_ns < time->begin_ns ||
                part->start_wall_ns >= time->end_ns)
                continue;
            g_ptr_array_add(own_paths, paths->pdata[j]);
            profile_free(run);
            run = g_steal_pointer(&parts->pdata[j]);
        }
        if (own_paths->len > 1) {
            profile_free(run);
            if (!(run = load_paths(arguments, (char **)own_paths->pdata, notifier, error)))
                return NULL;
        }
        g_ptr_array_add(runs, g_steal_pointer(&run));
    }
    return g_steal_pointer(&runs);
}

bool results_count_runs(const struct arguments *arguments, const struct query *query, size_t *count,
                        const struct notifier *notifier, GError **error)
{
    char **paths = arguments_all(arguments, OPTION_RESULT_DIR);
    g_autoptr(GArray) times = spans_new(), selected = spans_new();
    int64_t origin_ns = query->profile->start_wall_ns;
    for (char **path = paths; *path && paths[1]; path++) {
        owned(profile) part = load_paths(arguments, (char *[]){*path, NULL}, notifier, error);
        if (!part)
            return false;
        spans_add(times, time_of(part).begin_ns - origin_ns, time_of(part).end_ns - origin_ns);
    }
    spans_merge(times);
    spans_add(selected, query->begin_ns, query->end_ns ?: INT64_MAX);
    g_autoptr(GArray) runs = spans_intersect(times, selected);
    *count = MAX(runs->len, 1);
    return true;
}

struct profile *results_load_one(const struct arguments *arguments, const struct result *result,
                                 const struct notifier *notifier, GError **error)
{
    g_autoptr(GPtrArray) recordings = list_recordings(&result, 1);
    return load(arguments, recordings, notifier, error);
}

struct profile *results_follow(const struct arguments *arguments, const struct result *result,
                               struct follower **follower, const struct notifier *notifier,
                               GError **error)
{
    // A flight recorder's recordings do not grow, but are replaced.
    g_auto(GStrv) written = recording_list_written(result);
    if (*written && g_str_has_suffix(*written, RECORDING_OF_RECORDER))
        return results_load_one(arguments, result, notifier, error);
    g_autoptr(GPtrArray) recordings = list_recordings(&result, 1);
    g_autoptr(GPtrArray) search_paths = find_search_paths(arguments, recordings, error);
    if (!search_paths)
        return NULL;
    *follower = *follower
                    ?: follower_new(symbols_store(arguments, search_paths, notifier),
                                    (char **)search_paths->pdata);
    owned(profile) profile = profile_new();
    g_ptr_array_add(profile->result_paths, g_strdup(result_path(result)));
    g_autoptr(GError) problem = NULL;
    for (size_t i = 0; i < recordings->len; i++) {
        const char *path = recordings->pdata[i];
        int fd =
            follower_draft(*follower, path, recording_is_growing(path), problem ? NULL : &problem);
        profile->lacks_recordings |= fd < 0;
        if (fd < 0)
            continue;
        bool read = profile_read(profile, fd, error);
        close(fd);
        if (!read)
            return NULL;
    }
    if (profile->targets->len)
        return g_steal_pointer(&profile);
    error_fail(error, "%s", problem ? problem->message : "the result has no recording.");
    return NULL;
}
