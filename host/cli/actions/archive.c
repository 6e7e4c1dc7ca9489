// The archive action: copies into a result what it takes to finalize it again and to show its code.
#include <unistd.h>

#include "host/cli/actions/actions.h"
#include "host/request/code_files.h"
#include "host/request/results.h"
#include "host/symbols/elf/sparse_file.h"

struct copier {
    const char *result_path;
    size_t count;
    GError *error;
};

// Takes over `file`. Parts replace those of an earlier archive, which they include.
static bool store_copy(struct copier *copier, GMappedFile *file, const char *path)
{
    g_autoptr(GMappedFile) owned = file;
    g_autofree char *directory = g_path_get_dirname(path);
    g_mkdir_with_parents(directory, 0700);
    copier->count++;
    return owned &&
           ((access(path, F_OK) == 0 && !g_str_has_suffix(path, SPARSE_FILE_SUFFIX)) ||
            g_file_set_contents_full(path, g_mapped_file_get_contents(owned) ?: "",
                                     g_mapped_file_get_length(owned),
                                     G_FILE_SET_CONTENTS_CONSISTENT, 0600, &copier->error));
}

static bool copy_binary(void *context, int fd, const char *name)
{
    struct copier *copier = context;
    g_autofree char *path = g_build_filename(copier->result_path, RESULT_BINARIES, name, NULL);
    return store_copy(copier, g_mapped_file_new_from_fd(fd, false, &copier->error), path);
}

// A module's row stands for all the targets that ran it, but each has its own parts.
static void copy_other_parts(struct copier *copier, const struct profile *profile,
                             struct code_files *code_files, const struct profile_module *module)
{
    for (uint32_t i = module->target + 1; i < profile->targets->len && !copier->error; i++) {
        struct binary *binary = code_files_binary(code_files, module, i, NULL);
        if (binary && binary_sparse_file(binary))
            binary_each_file(binary, copy_binary, copier);
    }
}

static void copy_binaries(struct copier *copier, const struct profile *profile,
                          struct code_files *code_files, const struct notifier *notifier)
{
    for (size_t i = 0; i < profile->modules->len && !copier->error; i++) {
        const struct profile_module *module = profile_module(profile, i);
        g_autoptr(GError) problem = NULL;
        if (!*module->identity)
            continue;
        struct binary *binary = code_files_binary(code_files, module, module->target, &problem);
        if (binary)
            binary_each_file(binary, copy_binary, copier);
        else if (problem)
            notifier_say(notifier, NOTICE_WARNING, "%s", problem->message);
        if (!binary || binary_sparse_file(binary))
            copy_other_parts(copier, profile, code_files, module);
    }
}

// Returns how many were not found.
static size_t copy_sources(struct copier *copier, const struct profile *profile,
                           struct code_files *code_files, const struct notifier *notifier)
{
    size_t missing = 0;
    for (size_t i = 1; i < profile->source_files->len && !copier->error; i++) {
        const char *path = profile->source_files->pdata[i];
        g_autofree char *found =
            code_files_is_named_like_source(path) ? code_files_source(code_files, path) : NULL;
        g_autofree char *copy = sources_archived_path(copier->result_path, path);
        GMappedFile *file = found ? g_mapped_file_new(found, false, NULL) : NULL;
        if (file)
            store_copy(copier, file, copy);
        else
            notifier_say(notifier, NOTICE_DETAIL, "no source for %s", path);
        missing += !file;
    }
    return missing;
}

static bool archive(const struct arguments *arguments, const struct result *result,
                    struct console *console, GError **error)
{
    owned(profile) profile = results_load_one(arguments, result, console_notifier(console), error);
    owned(code_files) code_files =
        profile ? code_files_new(arguments, profile, console_notifier(console), error) : NULL;
    if (!code_files)
        return false;
    const struct notifier *notifier = console_notifier(console);
    struct copier copier = {.result_path = result_path(result)};
    copy_binaries(&copier, profile, code_files, notifier);
    size_t binaries = copier.count, missing = copy_sources(&copier, profile, code_files, notifier);
    if (copier.error) {
        g_propagate_prefixed_error(error, copier.error, "cannot archive %s: ", copier.result_path);
        return false;
    }
    notifier_say(notifier, NOTICE_STATUS, "archived in %s: binary files %zu, source files %zu",
                 copier.result_path, binaries, copier.count - binaries);
    if (missing)
        notifier_say(notifier, NOTICE_STATUS,
                     "%zu source files were not found. -v lists them, and -source-search-dir says "
                     "where they are.",
                     missing);
    return true;
}

int action_archive(const struct arguments *arguments, struct console *console, GError **error)
{
    g_autoptr(GPtrArray) results = results_open(arguments, console_notifier(console), error);
    for (size_t i = 0; results && i < results->len; i++)
        if (!archive(arguments, results->pdata[i], console, error))
            return 1;
    return !results;
}
