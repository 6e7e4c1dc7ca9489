// Asks the symbol store for binaries and resolves addresses in them, as standard input says:
//
//     find FILE TARGET_PATH [FETCHED_FILE]   the binary that has FILE's identity
//     image FILE                             FILE as an image in memory
//     kernel FILE                            the kernel that has FILE's build ID
//     symbol NAME                            the address of a symbol in the last binary
//     copy DIR                               copies its files there
//     offset HEX                             the address of a file offset in it
//     quality                                its symbol quality
//     HEX                                    the frames at an address in it
//
// Each answer is one line of tab-separated fields, after any "warning" and "fetch" lines.
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/symbols/elf/elf_file.h"
#include "host/symbols/store.h"
#include "tests/tools/image.h"

static void print_warning(void *context G_GNUC_UNUSED, enum notice_level level, const char *text)
{
    if (level == NOTICE_WARNING)
        printf("warning\t%s\n", text);
}

static bool fetch_file(void *path, int fd, GError **error)
{
    g_autofree char *bytes = NULL;
    size_t size;
    printf("fetch\t%s\n", (char *)path);
    if (!g_file_get_contents(path, &bytes, &size, error))
        return false;
    return write(fd, bytes, size) == (ssize_t)size || error_fail(error, "short write");
}

static struct binary *find(struct store *store, char **words, GError **error)
{
    struct store_request request = {
        .target_path = words[2],
        .fetch = words[3] ? fetch_file : NULL,
        .fetch_context = words[3],
    };
    int fd = elf_file_open_fd(words[1]);
    if (fd >= 0) {
        request.identity = identity_of(fd);
        close(fd);
    }
    return store_find(store, &request, error);
}

static struct binary *open_image(struct store *store, const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    size_t size;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return NULL;
    return image_open(store, bytes, size, error);
}

static struct binary *find_kernel(struct store *store, const char *path)
{
    owned(elf_file) file = elf_file_open(path);
    struct identity identity = file ? elf_file_build_id(file) : (struct identity){0};
    return store_find_kernel(store, &identity);
}

static bool copy_file(void *dir, int fd, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    return file && g_file_set_contents_full(path, g_mapped_file_get_contents(file),
                                            g_mapped_file_get_length(file),
                                            G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static void print_frames(struct binary *binary, uint64_t addr)
{
    struct source_frame frames[BINARY_MAX_INLINE_DEPTH];
    unsigned count = binary_resolve(binary, addr, frames);
    printf("frames\t%s", or_empty(binary_symbol_at(binary, addr)));
    for (const struct source_frame *frame = frames; frame < frames + count; frame++)
        printf("\t%s\t%s\t%s\t%s\t%" PRIu32 "\t%" PRIu64, frame->name, frame->full_name,
               or_empty(frame->decl_file), or_empty(frame->file), frame->line, frame->start_addr);
    printf("\n");
}

static void answer_about(struct binary *binary, char **words)
{
    static const char *const qualities[] = {"dynamic", "table", "debug"};
    uint64_t addr;
    if (g_str_equal(words[0], "quality"))
        printf("quality\t%s\n", qualities[binary_quality(binary)]);
    else if (!words[1])
        print_frames(binary, g_ascii_strtoull(words[0], NULL, 16));
    else if (g_str_equal(words[0], "copy"))
        puts(binary_each_file(binary, copy_file, words[1]) ? "copied\tall" : "error\tnot copied");
    else if (g_str_equal(words[0], "symbol")
                 ? binary_symbol_addr(binary, words[1], &addr)
                 : binary_offset_to_addr(binary, g_ascii_strtoull(words[1], NULL, 16), &addr))
        printf("addr\t%" PRIu64 "\n", addr);
    else
        printf("error\tno address\n");
}

static struct binary *answer(struct store *store, struct binary *binary, char **words)
{
    g_autoptr(GError) error = NULL;
    unsigned count = g_strv_length(words);
    if (count >= 3 && g_str_equal(words[0], "find")) {
        binary = find(store, words, &error);
    } else if (count == 2 && g_str_equal(words[0], "image")) {
        binary = open_image(store, words[1], &error);
    } else if (count == 2 && g_str_equal(words[0], "kernel")) {
        binary = find_kernel(store, words[1]);
    } else if (count && binary) {
        answer_about(binary, words);
        return binary;
    }
    if (binary)
        printf("found\t%s\n", binary_path(binary));
    else
        printf("error\t%s\n", error ? error->message : "no binary");
    return binary;
}

int main(int argc, char **argv)
{
    g_auto(GStrv) search_paths = NULL;
    g_autofree char *cache_dir = NULL, *debug_dir = NULL;
    gint64 cache_limit = 0;
    gboolean debuginfod = false;
    const GOptionEntry entries[] = {
        {"search", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search_paths, "A search path", "PATH"},
        {"cache", 0, 0, G_OPTION_ARG_FILENAME, &cache_dir, "The cache", "DIR"},
        {"cache-limit", 0, 0, G_OPTION_ARG_INT64, &cache_limit, "Its size", "BYTES"},
        {"debug-dir", 0, 0, G_OPTION_ARG_FILENAME, &debug_dir, "The host's debug files", "DIR"},
        {"debuginfod", 0, 0, G_OPTION_ARG_NONE, &debuginfod, "Ask DEBUGINFOD_URLS", NULL},
        {0},
    };
    g_autoptr(GOptionContext) options = g_option_context_new("< COMMANDS");
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, NULL))
        return 2;

    owned(store) store = store_new(&(struct store_options){
        .search_paths = (const char *const *)search_paths,
        .cache_dir = cache_dir,
        .cache_limit_bytes = cache_limit,
        .debug_dir = debug_dir,
        .debuginfod = debuginfod,
        .notifier = {.notify = print_warning},
    });
    struct binary *binary = NULL;
    for (char line[16384]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        g_auto(GStrv) words = g_strsplit(g_strchomp(line), " ", -1);
        binary = answer(store, binary, words);
    }
    return 0;
}
