#include "host/cli/recorder/retrieval.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "host/collect/recorder_binaries.h"
#include "host/collect/window_copies.h"
#include "host/request/results.h"
#include "host/request/symbols.h"
#include "host/result/windows.h"

static bool finalize(struct retrieval *retrieval, const struct arguments *arguments,
                     const GPtrArray *recordings, GError **error)
{
    g_autoptr(GPtrArray) all =
        g_ptr_array_new_with_free_func((GDestroyNotify)recorder_binaries_free);
    g_autofree struct fetcher *fetchers = g_new(struct fetcher, recordings->len);
    for (size_t i = 0; i < recordings->len; i++) {
        struct recorder_binaries *binaries =
            recorder_binaries_new(retrieval->client, &retrieval->speed_test, recordings->pdata[i]);
        g_ptr_array_add(all, binaries);
        fetchers[i] =
            (struct fetcher){recorder_binaries_fetch, binaries, recorder_binaries_parts(binaries)};
    }
    return !recordings->len ||
           results_finalize(arguments, recordings, fetchers, retrieval->notifier, error);
}

// A binary that an earlier fetch missed may be within reach now. If not, that profile stays.
static bool finalize_all(struct retrieval *retrieval, const struct arguments *arguments,
                         GError **error)
{
    g_auto(GStrv) recordings = result_recordings(retrieval->result);
    g_autoptr(GPtrArray) fresh = g_ptr_array_new(), lacking = g_ptr_array_new();
    for (char **path = recordings; *path; path++) {
        g_autofree char *profile = result_profile_path(*path);
        if (access(profile, F_OK) != 0)
            g_ptr_array_add(fresh, *path);
        else if (!retrieval->mirrors && results_lacks_binaries(*path))
            g_ptr_array_add(lacking, *path);
    }
    finalize(retrieval, arguments, lacking, NULL);
    return finalize(retrieval, arguments, fresh, error);
}

static bool join(struct retrieval *retrieval, GError **error)
{
    g_autoptr(GPtrArray) windows = window_copies_read(retrieval->result, error);
    g_autoptr(GPtrArray) search_paths =
        windows ? symbols_search_paths(retrieval->arguments, error) : NULL;
    if (!search_paths)
        return false;
    Pb__Header header = PB__HEADER__INIT;
    header.search_paths = (char **)search_paths->pdata;
    header.n_search_paths = search_paths->len;
    bool is_joined = windows_join(retrieval->result, windows, &header, error);
    retrieval->window_count = windows->len;
    return is_joined;
}

// Joining drops the profile of a window that has grown, and with it where its binaries were found.
static struct arguments *recall_search_paths(const struct retrieval *retrieval)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(1, g_free, true);
    g_auto(GStrv) recordings = result_recordings(retrieval->result);
    for (char **path = recordings; *path; path++)
        results_add_search_paths(paths, *path);
    struct arguments *arguments = arguments_parse((char *[]){NULL}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(arguments->values); i++)
        g_ptr_array_extend(arguments->values[i], retrieval->arguments->values[i], NULL, NULL);
    for (size_t i = 0; i < paths->len; i++)
        g_ptr_array_add(arguments->values[OPTION_SEARCH_DIR],
                        arguments_keep(arguments, paths->pdata[i]));
    return arguments;
}

static bool fetch(struct retrieval *retrieval, const recorder_answer *answer, GError **error)
{
    g_autoptr(GError) problem = NULL;
    bool has_all = window_copies_update(retrieval->result, retrieval->client, answer,
                                        retrieval->notifier, &retrieval->has_damage, &problem);
    if (has_all && retrieval->mirrors && answer->n_windows)
        window_copies_trim(retrieval->result, answer);
    owned(arguments) arguments = recall_search_paths(retrieval);
    // What has come is of use even if the link broke.
    if (!join(retrieval, error) ||
        (retrieval->window_count && !finalize_all(retrieval, arguments, error)))
        return false;
    return has_all || error_fail(error, "%s", problem->message);
}

// Two fetches take turns, and the second may find that the first was the last.
static int lock(struct retrieval *retrieval)
{
    int fd = open(result_path(retrieval->result), O_RDONLY | O_CLOEXEC);
    flock(fd, LOCK_EX);
    owned(recorder_address) stored = recorder_address_read(retrieval->result, NULL);
    retrieval->address->is_finished |= stored && stored->is_finished;
    return fd;
}

bool retrieval_fetch(struct retrieval *retrieval, const recorder_answer *answer, GError **error)
{
    int fd = lock(retrieval);
    bool is_fetched = retrieval->address->is_finished || fetch(retrieval, answer, error);
    close(fd);
    return is_fetched;
}

bool retrieval_finish(struct retrieval *retrieval, GError **error)
{
    int fd = lock(retrieval);
    g_autoptr(recorder_answer) answer =
        recorder_ask(retrieval->client, PB__FLIGHT_REQUEST__VERB__REMOVE, error);
    retrieval->address->is_finished |= answer != NULL;
    bool is_finished =
        answer && recorder_address_write(retrieval->address, retrieval->result, error);
    if (is_finished)
        window_copies_trim(retrieval->result, NULL);
    close(fd);
    return is_finished;
}
