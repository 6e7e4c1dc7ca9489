#include "host/symbols/find/tree_sources.h"

#include <string.h>

enum {
    LEAST_COMPONENTS = 3, // src/main.c could be any project's
    MAX_COMPARED_BYTES = 64 << 20,
};

// How many components the two paths end in alike, or 0 if that is not enough. Either the tree has
// all of `path` under some prefix, as Yocto's has /usr/src/debug, or it has been moved, so that
// `path` ends in the file's whole place within it.
static size_t agreement(const struct search_index *index, const char *path, const char *file)
{
    g_autofree char *rooted = g_canonicalize_filename(path, "/");
    size_t count = 0, shared_bytes = 0;
    for (size_t i = strlen(rooted), j = strlen(file); i && j && rooted[--i] == file[--j];)
        if (rooted[i] == '/') {
            count++;
            shared_bytes = strlen(rooted + i);
        }
    bool is_whole = shared_bytes == strlen(rooted) ||
                    search_index_is_root(index, file, strlen(file) - shared_bytes);
    return is_whole && count >= LEAST_COMPONENTS ? count : 0;
}

static GBytes *read_contents(const char *path)
{
    struct stat status;
    char *text;
    size_t size;
    return stat(path, &status) == 0 && status.st_size <= MAX_COMPARED_BYTES &&
                   g_file_get_contents(path, &text, &size, NULL)
               ? g_bytes_new_take(text, size)
               : NULL;
}

static bool have_same_contents(const char *a, const char *b)
{
    g_autoptr(GBytes) first = read_contents(a), second = read_contents(b);
    return first && second && g_bytes_equal(first, second);
}

char *tree_sources_find(struct search_index *index, const char *path, bool *is_ambiguous)
{
    g_autofree char *name = g_path_get_basename(path);
    const GPtrArray *files = search_index_by_name(index, name);
    const char *best = NULL;
    size_t most = 1;
    *is_ambiguous = false;
    for (size_t i = 0; i < files->len; i++) {
        const char *file = files->pdata[i];
        size_t count = agreement(index, path, file);
        // Yocto keeps the build machine's own headers under the same paths as the target's.
        if (count < most || strstr(file, "/recipe-sysroot-native/") ||
            !g_file_test(file, G_FILE_TEST_IS_REGULAR))
            continue;
        *is_ambiguous = best && count == most && (*is_ambiguous || !have_same_contents(best, file));
        best = file;
        most = count;
    }
    return *is_ambiguous ? NULL : g_strdup(best);
}
