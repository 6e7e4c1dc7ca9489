#include "host/symbols/find/debug_files.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "host/symbols/elf/compressed.h"

enum {
    CRC_CHUNK_BYTES = 1 << 16
};

static struct elf_file *open_by_build_id(const struct debug_search *search,
                                         const struct identity *identity)
{
    if (identity->is_hash)
        return NULL;
    g_autofree char *hex = identity_to_text(identity);
    g_autofree char *path =
        g_strdup_printf("%s/.build-id/%.2s/%s.debug", search->debug_dir, hex, hex + 2);
    return elf_file_open_matching(path, identity);
}

void debug_files_add_namesakes(const struct debug_search *search, GPtrArray *paths,
                               const char *link)
{
    g_autofree char *name = g_path_get_basename(link);
    const GPtrArray *found = search_index_by_name(search->index, name);
    for (size_t i = 0; i < found->len; i++)
        g_ptr_array_add(paths, g_strdup(found->pdata[i]));
}

// The paths under the search paths that are named after `identity` or like `link`.
static GPtrArray *paths_named_like(const struct debug_search *search,
                                   const struct identity *identity, const char *link)
{
    g_autofree char *debug_name = identity_to_file_name(identity, DEBUG_FILE_SUFFIX);
    g_autofree char *symbol_name = identity_to_file_name(identity, SYMBOL_FILE_SUFFIX);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    debug_files_add_namesakes(search, paths, debug_name);
    debug_files_add_namesakes(search, paths, symbol_name);
    debug_files_add_namesakes(search, paths, link);
    return paths;
}

static void add_path_beside(GPtrArray *paths, const char *root, const char *neighbour,
                            const char *subdir, const char *link)
{
    g_autofree char *real = realpath(neighbour, NULL);
    g_autofree char *dir = g_path_get_dirname(real ? real : neighbour);
    g_ptr_array_add(paths, g_build_filename(root, dir, subdir, link, NULL));
}

static uint32_t crc_of(const struct elf_file *file)
{
    g_autofree uint8_t *chunk = g_malloc(CRC_CHUNK_BYTES);
    uint32_t crc = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(file->fd, chunk, CRC_CHUNK_BYTES, at)) > 0; at += got)
        crc = crc32(crc, chunk, got);
    return crc;
}

// Build IDs decide where both files have one: tools that compress a debug file spoil its CRC.
static bool is_linked_file(const struct debug_search *search, const struct elf_file *file,
                           uint32_t crc)
{
    if (!search->identity->is_hash && elf_file_build_id(file).size)
        return elf_file_matches(file, search->identity);
    return crc_of(file) == crc;
}

static void follow_debuglink(const struct debug_search *search, struct file_set *files)
{
    GElf_Word crc;
    const char *link = dwelf_elf_gnu_debuglink(files->code->elf, &crc);
    if (!link || strchr(link, '/'))
        return;
    g_autoptr(GPtrArray) paths = paths_named_like(search, search->identity, link);
    const char *neighbours[] = {files->code->path, search->target_path};
    for (size_t i = 0; i < G_N_ELEMENTS(neighbours); i++) {
        add_path_beside(paths, "", neighbours[i], "", link);
        add_path_beside(paths, "", neighbours[i], ".debug", link);
        add_path_beside(paths, search->debug_dir, neighbours[i], "", link);
    }

    const char *stale = NULL;
    for (size_t i = 0; i < paths->len; i++) {
        owned(elf_file) file = elf_file_open(paths->pdata[i]);
        // The link may have the name of the stripped binary itself.
        if (!file || !(file->has_debug_info || file->is_debug_only))
            continue;
        if (is_linked_file(search, file, crc)) {
            file_set_offer(files, file);
            return;
        }
        stale = stale ? stale : paths->pdata[i];
    }
    if (stale)
        notifier_say(search->notifier, NOTICE_WARNING,
                     "ignoring %s: it is the debug file of another build of %s. Names come from "
                     "the symbol table; pass the right file with -search-dir.",
                     stale, search->target_path);
}

static bool has_same_section(const struct elf_file *file, const struct elf_file *other,
                             const struct elf_section *section)
{
    struct elf_section twin;
    if (!elf_file_find_section(other, section->name, &twin) ||
        twin.header.sh_addr != section->header.sh_addr ||
        twin.header.sh_size != section->header.sh_size)
        return false;
    struct cursor a = elf_file_read_section(file, section), b = elf_file_read_section(other, &twin);
    return a.left == section->header.sh_size && a.left == b.left && !memcmp(a.next, b.next, a.left);
}

// Whether two files have the same code and constants at the same addresses.
static bool is_same_program(const struct elf_file *file, const struct elf_file *other)
{
    bool has_code = false;
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);) {
        const GElf_Shdr *header = &section.header;
        if (header->sh_type != SHT_PROGBITS || !header->sh_size ||
            !(header->sh_flags & SHF_ALLOC) || header->sh_flags & SHF_WRITE ||
            g_str_equal(section.name, ".interp"))
            continue;
        if (!has_same_section(file, other, &section))
            return false;
        has_code |= header->sh_flags & SHF_EXECINSTR;
    }
    return has_code && file->header.e_machine == other->header.e_machine;
}

// Buildroot and CMake change a binary's RPATH when they install it. Without a build ID, its
// identity then differs from that of the unstripped file in the build directory.
static void find_before_install(const struct debug_search *search, struct file_set *files)
{
    if (!search->identity->is_hash || files->code->sparse)
        return;
    g_autoptr(GPtrArray) paths = paths_named_like(search, search->identity, search->target_path);
    for (size_t i = 0; i < paths->len && !file_set_has_names(files); i++) {
        owned(elf_file) file = elf_file_open(paths->pdata[i]);
        if (elf_file_rank(file) > elf_file_rank(files->code) &&
            is_same_program(files->code, file)) {
            file_set_offer_names(files, file);
            files->has_original = true;
        }
    }
}

// The section holds a path, a NUL and a build ID.
static struct elf_file *open_alt(const struct debug_search *search, const struct elf_file *debug,
                                 struct cursor in)
{
    const char *link = (const char *)in.next;
    if (!in.left || !cursor_take(&in, strnlen(link, in.left) + 1) || !in.left ||
        in.left > IDENTITY_MAX_BYTES)
        return NULL;
    struct identity identity = {.size = in.left};
    memcpy(identity.bytes, in.next, in.left);

    g_autoptr(GPtrArray) paths = paths_named_like(search, &identity, link);
    if (g_path_is_absolute(link))
        g_ptr_array_add(paths, g_strdup(link));
    add_path_beside(paths, "", debug->path, "", link);
    add_path_beside(paths, "", search->target_path, "", link);
    for (size_t i = 0; i < paths->len; i++) {
        struct elf_file *alt = elf_file_open_matching(paths->pdata[i], &identity);
        if (alt)
            return alt;
    }
    struct elf_file *alt = open_by_build_id(search, &identity);
    return alt ? alt : debug_server_get(search->server, SERVED_DEBUG, &identity);
}

static void follow_altlink(const struct debug_search *search, struct file_set *files)
{
    struct elf_section section;
    if (!files->debug || !elf_file_find_section(files->debug, ".gnu_debugaltlink", &section))
        return;
    files->alt = open_alt(search, files->debug, elf_file_read_section(files->debug, &section));
    // Left alone, libdw would open whatever a link names and believe it.
    if (files->alt && !elf_file_find_section(files->alt, ".gnu_debugaltlink", &section))
        return;
    notifier_say(search->notifier, NOTICE_WARNING,
                 "cannot use the debug data of %s: the dwz file that it refers to is missing or "
                 "from another build. Add that file's directory with -search-dir.",
                 search->target_path);
    g_clear_pointer(&files->debug, elf_file_free);
}

static void open_mini_debug(const struct debug_search *search, struct file_set *files)
{
    struct elf_section section;
    if (elf_file_find_section(files->code, ".gnu_debugdata", &section) &&
        !(files->mini = compressed_open_mini_debug(files->code)) &&
        !sparse_file_misses(files->code->sparse))
        notifier_say(search->notifier, NOTICE_WARNING,
                     "cannot use the MiniDebugInfo in %s: it is damaged. Pass the unstripped file "
                     "with -search-dir.",
                     search->target_path);
}

void debug_files_complete(const struct debug_search *search, struct file_set *files)
{
    if (!file_set_has_names(files)) {
        owned(elf_file) file = open_by_build_id(search, search->identity);
        file_set_offer(files, file);
    }
    if (!file_set_has_names(files))
        follow_debuglink(search, files);
    if (!file_set_has_names(files))
        find_before_install(search, files);
    if (!file_set_has_names(files)) {
        owned(elf_file) file = debug_server_get(search->server, SERVED_DEBUG, search->identity);
        file_set_offer(files, file);
    }
    follow_altlink(search, files);
    if (!files->symbols)
        open_mini_debug(search, files);
}
