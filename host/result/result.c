#include "host/result/result.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_JOBS_AT_ONCE = 100
};

struct result {
    char *path;
    unsigned made_levels;
    bool is_shared;
};

static struct result *result_new(const char *path)
{
    struct result *result = g_new0(struct result, 1);
    result->path = g_strdup(path);
    return result;
}

void result_free(struct result *result)
{
    if (result)
        g_free(result->path);
    g_free(result);
}

const char *result_path(const struct result *result)
{
    return result->path;
}

static char *join(const char *parent, const char *name)
{
    return strcmp(parent, ".") == 0 ? g_strdup(name) : g_build_filename(parent, name, NULL);
}

// Splits a path that may end in slashes.
static void split(const char *path, char **parent, char **name)
{
    g_autofree char *trimmed = g_strdup(path);
    for (size_t size = strlen(trimmed); size > 1 && trimmed[size - 1] == '/'; size--)
        trimmed[size - 1] = '\0';
    *parent = g_path_get_dirname(trimmed);
    *name = g_path_get_basename(trimmed);
}

// Matches the names that a pattern gives for any analysis. The counter is group 1.
static GRegex *regex_of(const char *pattern)
{
    g_autoptr(GString) text = g_string_new("^");
    for (bool counted = false; *pattern;) {
        if (g_str_has_prefix(pattern, "@@") && !counted) {
            g_string_append(text, "([0-9]{1,9})");
            pattern += strspn(pattern, "@");
            counted = true;
        } else if (g_str_has_prefix(pattern, "{at}")) {
            g_string_append(text, "[a-z]+");
            pattern += strlen("{at}");
        } else {
            g_string_append_printf(text, "\\x%02x", (unsigned char)*pattern++);
        }
    }
    return g_regex_new(g_string_append_c(text, '$')->str, G_REGEX_RAW, 0, NULL);
}

static unsigned next_number(const char *parent, const char *pattern)
{
    g_autoptr(GRegex) regex = regex_of(pattern);
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    unsigned next = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(regex, name, 0, &match)) {
            g_autofree char *digits = g_match_info_fetch(match, 1);
            next = MAX(next, strtoul(digits, NULL, 10) + 1);
        }
    }
    return next;
}

static char *expand(const char *pattern, const char *abbreviation, unsigned number)
{
    const char *counter = strstr(pattern, "@@");
    int before = counter ? counter - pattern : (int)strlen(pattern),
        digits = strspn(pattern + before, "@");
    GString *name = g_string_new_len(pattern, before);
    if (digits)
        g_string_append_printf(name, "%0*u%s", digits, number, pattern + before + digits);
    g_string_replace(name, "{at}", abbreviation, 0);
    return g_string_free(name, false);
}

static unsigned count_missing_levels(const char *path)
{
    unsigned count = 0;
    g_autofree char *at = g_strdup(path);
    for (; access(at, F_OK) != 0 && errno == ENOENT && strcmp(at, ".") != 0; count++) {
        g_autofree char *child = at;
        at = g_path_get_dirname(child);
    }
    return count;
}

static bool is_own_empty_dir(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    return dir && !g_dir_read_name(dir) && chmod(path, 0700) == 0;
}

static void explain_refusal(const char *path, int cause, const struct job *job, GError **error)
{
    if (cause == EEXIST)
        error_fail(error,
                   "cannot create the result %s: it already exists%s. Choose another name with -r, "
                   "or put @@@ in it for a counter.",
                   path, job ? ", from another job" : "");
    else
        error_fail(error, "cannot create the result %s: %s. Choose another place with -r.", path,
                   g_strerror(cause));
}

struct result *result_create(const char *pattern, const char *abbreviation, const struct job *job,
                             GError **error)
{
    g_autofree char *parent = NULL, *given = NULL;
    split(pattern, &parent, &given);
    g_autofree char *name_pattern = g_strconcat(given, job ? "." : NULL, g_get_host_name(), NULL);
    unsigned parent_levels = count_missing_levels(parent);
    g_mkdir_with_parents(parent, 0777);
    bool counts = strstr(name_pattern, "@@");
    unsigned next = counts ? next_number(parent, name_pattern) : 0;
    // Another rank may have taken a number already, and other jobs more since then.
    for (unsigned number = job ? next - MIN(next, MAX_JOBS_AT_ONCE) : next;; number++) {
        g_autofree char *name = expand(name_pattern, abbreviation, number);
        g_autofree char *path = join(parent, name);
        int cause = number < next ? EEXIST : mkdir(path, 0700) == 0 ? 0 : errno;
        bool taken = job ? job_join(path, job, number + 1 >= next)
                         : !cause || (cause == EEXIST && !counts && is_own_empty_dir(path));
        if (taken) {
            struct result *result = result_new(path);
            result->made_levels = cause && !job ? 0 : parent_levels + 1;
            result->is_shared = job;
            return result;
        }
        if (!counts || (cause && cause != EEXIST)) {
            explain_refusal(path, cause ?: EEXIST, job, error);
            result_abandon(&(struct result){parent, parent_levels, false});
            return NULL;
        }
    }
}

void result_abandon(const struct result *result)
{
    if (result->is_shared)
        job_leave(result->path);
    g_autofree char *path = g_strdup(result->path);
    for (unsigned level = 0; level < result->made_levels && rmdir(path) == 0; level++) {
        g_autofree char *child = path;
        path = g_path_get_dirname(child);
    }
}

static int compare_numbered(const void *a, const void *b)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    return (int)strlen(first) - (int)strlen(second) ?: strcmp(first, second);
}

static char **list_recordings(const char *path)
{
    GPtrArray *paths = g_ptr_array_new();
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (g_ascii_isdigit(*name) && strcmp(name + strspn(name, "0123456789"), ".rec") == 0)
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    g_ptr_array_sort(paths, compare_numbered);
    g_ptr_array_add(paths, NULL);
    return (char **)g_ptr_array_free(paths, false);
}

char **result_recordings(const struct result *result)
{
    return list_recordings(result->path);
}

char *result_profile_path(const char *recording_path)
{
    return g_strdup_printf("%.*sprof", (int)(strlen(recording_path) - strlen("rec")),
                           recording_path);
}

// By the time of the first recording, which finalizing again does not change.
static char *find_newest(const char *parent, const char *pattern)
{
    g_autoptr(GRegex) regex = pattern ? regex_of(pattern) : NULL;
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    char *newest = NULL;
    double newest_s = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = join(parent, name);
        g_autofree char *recording = g_build_filename(path, "0.rec", NULL);
        struct stat status;
        if ((regex && !g_regex_match(regex, name, 0, NULL)) || stat(recording, &status) != 0)
            continue;
        double time_s = status.st_mtim.tv_sec + status.st_mtim.tv_nsec / 1e9;
        if (!newest || time_s > newest_s || (time_s == newest_s && strcmp(path, newest) > 0)) {
            g_free(newest);
            newest = g_steal_pointer(&path);
            newest_s = time_s;
        }
    }
    return newest;
}

static bool add_if_result(const char *path, GPtrArray *results)
{
    g_auto(GStrv) recordings = list_recordings(path);
    if (*recordings)
        g_ptr_array_add(results, result_new(path));
    return *recordings;
}

static bool add_hosts(const char *parent, const char *name, GPtrArray *results)
{
    g_autofree char *prefix = g_strconcat(name, ".", NULL);
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    bool found = false;
    for (const char *entry; dir && (entry = g_dir_read_name(dir));) {
        g_autofree char *path = join(parent, entry);
        // A copy such as NAME.HOST.old must not count twice.
        found |= g_str_has_prefix(entry, prefix) && job_host_is(path, entry + strlen(prefix)) &&
                 add_if_result(path, results);
    }
    return found;
}

bool result_open(const char *path, GPtrArray *results, GError **error)
{
    g_autofree char *parent = NULL, *name = NULL;
    split(path ?: ".", &parent, &name);
    bool exists = path && access(path, F_OK) == 0;
    g_autofree char *found = exists ? join(parent, name) : find_newest(parent, path ? name : NULL);
    if ((found && add_if_result(found, results)) ||
        (path && !exists && add_hosts(parent, name, results)))
        return true;
    // VTune keeps such a file in each result, and takes it for the result.
    if (!exists && path && g_str_has_suffix(name, ".vtune") && add_if_result(parent, results))
        return true;
    if (!path)
        return error_fail(error, "there is no result in this directory. Name one with -r, or make "
                                 "one with: sonde collect hotspots -- PROGRAM");
    return error_fail(error, "cannot open the result %s: %s. Name a result directory with -r.",
                      path, access(path, R_OK) == 0 ? "it holds no recording" : g_strerror(errno));
}
