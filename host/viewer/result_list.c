#include "host/viewer/result_list.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/text.h"
#include "host/report/format/page.h"
#include "host/result/recording.h"
#include "proto/secrets.h"

// A collection hears from each of its agents at least once a second.
#define SILENCE_S 3

static struct result *open_exactly(const char *path)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func((GDestroyNotify)result_free);
    return g_file_test(path, G_FILE_TEST_IS_DIR) && result_open(path, found, NULL)
               ? g_ptr_array_steal_index(found, 0)
               : NULL;
}

static int compare_ages(const void *a, const void *b)
{
    struct stat first = {0}, second = {0};
    stat(*(char *const *)a, &first);
    stat(*(char *const *)b, &second);
    return (first.st_mtime < second.st_mtime) - (first.st_mtime > second.st_mtime)
               ?: strverscmp(*(char *const *)b, *(char *const *)a);
}

// The paths of the named results, then those of the folder, newest first.
static GPtrArray *list_paths(const GPtrArray *named)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free),
              *here = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < named->len; i++)
        g_ptr_array_add(paths, g_strdup(named->pdata[i]));
    g_autoptr(GDir) folder = g_dir_open(".", 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        owned(result) result = open_exactly(name);
        if (result &&
            !g_ptr_array_find_with_equal_func(paths, result_path(result), g_str_equal, NULL))
            g_ptr_array_add(here, g_strdup(result_path(result)));
    }
    g_ptr_array_sort(here, compare_ages);
    g_ptr_array_extend_and_steal(paths, here);
    return paths;
}

struct result *result_list_open(const GPtrArray *named, const char *path, GError **error)
{
    g_autoptr(GPtrArray) paths = list_paths(named);
    for (size_t i = 0; i < paths->len; i++) {
        g_autofree char *shown = text_printable(paths->pdata[i]);
        struct result *result = g_str_equal(shown, path) ? open_exactly(paths->pdata[i]) : NULL;
        if (result)
            return result;
    }
    error_fail(error, "there is no result named %s in the viewer's folder.", path);
    return NULL;
}

char *result_list_add(GPtrArray *named, const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL),
                    *parent = g_path_get_dirname(whole), *here = g_get_current_dir();
    if (g_str_equal(parent, here))
        return g_path_get_basename(whole);
    if (!g_ptr_array_find_with_equal_func(named, path, g_str_equal, NULL))
        g_ptr_array_add(named, g_strdup(path));
    return g_strdup(path);
}

char *result_list_fingerprint(const struct result *result)
{
    g_auto(GStrv) recordings = result_recordings(result);
    GString *marks = g_string_new(result_path(result));
    for (char **recording = recordings; *recording; recording++) {
        g_autofree char *profile = result_profile_path(*recording);
        struct stat recorded = {0}, finalized = {0};
        stat(*recording, &recorded);
        stat(profile, &finalized);
        g_string_append_printf(marks, "/%ju %jd %ju %jd %d", (uintmax_t)recorded.st_ino,
                               (intmax_t)recorded.st_size, (uintmax_t)finalized.st_ino,
                               (intmax_t)finalized.st_mtim.tv_nsec,
                               recording_is_growing(*recording));
    }
    return g_string_free(marks, false);
}

static void describe_recording(json_t *row, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return;
    json_t *bytes = json_object_get(row, "bytes");
    json_integer_set(bytes, json_integer_value(bytes) + status.st_size);
    owned(frame_reader) reader = frame_reader_new(fd, &pb__packet__descriptor);
    const Pb__Packet *packet =
        json_object_get(row, "analysis") ? NULL : frame_reader_next(reader, true);
    if (packet && packet->kind_case == PB__PACKET__KIND_HEADER) {
        const Pb__Header *header = packet->header;
        g_autofree char **words = secrets_mask(header->argv, header->n_argv);
        g_autofree char *command = g_strjoinv(" ", words);
        json_object_update_new(
            row, json_pack("{so so so sf}", "analysis", page_text(header->analysis), "command",
                           page_text(command), "target", page_text(header->target), "start_s",
                           header->host_wall_ns / 1e9));
    }
    close(fd);
}

json_t *result_list_silences(const char *path)
{
    json_t *silences = json_array();
    owned(result) result = open_exactly(path);
    g_auto(GStrv) recordings = result ? result_recordings(result) : NULL;
    for (char **recording = recordings; recording && *recording; recording++) {
        struct stat status;
        if (!recording_is_growing(*recording) || stat(*recording, &status) != 0)
            continue;
        double silent_s =
            g_get_real_time() / 1e6 - status.st_mtim.tv_sec - status.st_mtim.tv_nsec / 1e9;
        if (silent_s < SILENCE_S)
            continue;
        json_auto_t *facts = json_object();
        describe_recording(facts, *recording);
        json_array_append_new(
            silences,
            json_pack("{sO? sf}", "target", json_object_get(facts, "target"), "seconds", silent_s));
    }
    return silences;
}

json_t *result_list_describe(const GPtrArray *named)
{
    g_autoptr(GPtrArray) paths = list_paths(named);
    json_t *rows = json_array();
    for (size_t i = 0; i < paths->len; i++) {
        owned(result) result = open_exactly(paths->pdata[i]);
        if (!result)
            continue;
        json_t *row = json_pack("{so si sb}", "name", page_text(paths->pdata[i]), "bytes", 0,
                                "running", recording_any_is_growing(result));
        g_autofree char *fingerprint = result_list_fingerprint(result);
        json_object_set_new(row, "stamp", json_integer(g_str_hash(fingerprint)));
        g_auto(GStrv) recordings = result_recordings(result);
        for (char **recording = recordings; *recording; recording++)
            describe_recording(row, *recording);
        json_array_append_new(rows, row);
    }
    return rows;
}
