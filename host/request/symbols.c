#include "host/request/symbols.h"

#include <errno.h>
#include <unistd.h>

#include "host/request/watchdog.h"
#include "host/result/sources.h"

const char *symbols_without_kind(const char *text)
{
    const char *equals = strchr(text, '=');
    bool has_kind = g_regex_match_simple("^(all|bin|sym|src)(:[rp]+)?=", text, G_REGEX_RAW, 0);
    return has_kind && access(text, F_OK) != 0 ? equals + 1 : text;
}

static bool add_given(GPtrArray *paths, const struct arguments *arguments, enum option_id option,
                      GError **error)
{
    for (char **text = arguments_all(arguments, option); *text; text++) {
        const char *path = symbols_without_kind(*text);
        if (access(path, R_OK) != 0)
            return error_fail(error,
                              "cannot read %s: %s. Check -%s, which names a path on this machine.",
                              path, g_strerror(errno), options[option].name);
        g_ptr_array_add(paths, g_canonicalize_filename(path, NULL));
    }
    return true;
}

void symbols_drop_missing(struct arguments *arguments, const struct notifier *notifier)
{
    static const enum option_id searches[] = {OPTION_SEARCH_DIR, OPTION_SOURCE_SEARCH_DIR};
    for (size_t i = 0; i < G_N_ELEMENTS(searches); i++) {
        GPtrArray *texts = arguments->values[searches[i]];
        for (size_t j = 0; j < texts->len; j++) {
            const char *path = symbols_without_kind(texts->pdata[j]);
            if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
                continue;
            notifier_say(notifier, NOTICE_WARNING,
                         "ignoring -%s %s, which does not exist on this machine.",
                         options[searches[i]].name, path);
            g_ptr_array_remove_index(texts, j--);
        }
    }
}

GPtrArray *symbols_search_paths(const struct arguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(1, g_free, true);
    bool found = add_given(paths, arguments, OPTION_UPLOAD, error) &&
                 add_given(paths, arguments, OPTION_SEARCH_DIR, error);
    return found ? g_steal_pointer(&paths) : NULL;
}

GPtrArray *symbols_source_paths(const struct arguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(1, g_free, true);
    return add_given(paths, arguments, OPTION_SOURCE_SEARCH_DIR, error) ? g_steal_pointer(&paths)
                                                                        : NULL;
}

void symbols_add_earlier(GPtrArray *all, char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (access(paths[i], R_OK) == 0 && !g_strv_contains((const char **)all->pdata, paths[i]))
            g_ptr_array_add(all, g_strdup(paths[i]));
}

void symbols_add_archive(GPtrArray *all, const char *result_path)
{
    g_autofree char *given = g_build_filename(result_path, RESULT_BINARIES, NULL);
    g_autofree char *path = g_canonicalize_filename(given, NULL);
    if (access(path, R_OK) == 0 && !g_strv_contains((const char **)all->pdata, path))
        g_ptr_array_insert(all, 0, g_steal_pointer(&path));
}

struct store *symbols_store(const struct arguments *arguments, const GPtrArray *search_paths,
                            const struct notifier *notifier)
{
    watchdog_start();
    g_autofree char *cache_dir = g_build_filename(g_get_user_cache_dir(), "sonde", NULL);
    return store_new(&(struct store_options){
        .search_paths = (const char **)search_paths->pdata,
        .cache_dir = cache_dir,
        .debuginfod = arguments_flag(arguments, OPTION_DEBUGINFOD, false),
        .notifier = *notifier,
    });
}

struct finalizer *symbols_finalizer(const struct arguments *arguments,
                                    const GPtrArray *search_paths, const struct notifier *notifier)
{
    return finalizer_new(symbols_store(arguments, search_paths, notifier),
                         (char **)search_paths->pdata);
}
