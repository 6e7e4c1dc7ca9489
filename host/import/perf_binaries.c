#include "host/import/perf_binaries.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/import/perf_cache.h"
#include "host/import/perf_kernel.h"

enum {
    MAX_NAMES = 5
};

struct mapped_file {
    char *guess; // the file that was taken for it, unverified
    char *stale; // the file at its path, which is another
    bool used;
};

struct perf_binaries {
    const struct perf_survey *survey;
    const Pb__Header *header;
    struct batcher *batcher;
    GHashTable *numbers;     // by build ID, inode and path
    GArray *files;           // by number
    struct timespec written; // the perf.data file
};

struct perf_binaries *perf_binaries_new(const struct perf_survey *survey, const Pb__Header *header,
                                        struct batcher *batcher, struct timespec written)
{
    struct perf_binaries *binaries = g_new0(struct perf_binaries, 1);
    *binaries = (struct perf_binaries){survey, header, batcher, NULL, NULL, written};
    binaries->numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    binaries->files = g_array_set_size(g_array_new(false, true, sizeof(struct mapped_file)), 1);
    return binaries;
}

static struct mapped_file *file_at(const struct perf_binaries *binaries, uint32_t number)
{
    return &g_array_index(binaries->files, struct mapped_file, number);
}

void perf_binaries_free(struct perf_binaries *binaries)
{
    if (!binaries)
        return;
    for (size_t i = 0; i < binaries->files->len; i++) {
        g_free(file_at(binaries, i)->guess);
        g_free(file_at(binaries, i)->stale);
    }
    g_array_unref(binaries->files);
    g_hash_table_unref(binaries->numbers);
    g_free(binaries);
}

static bool is_for(const struct architecture *arch, int fd)
{
    uint8_t bytes[EI_NIDENT + 4] = {0};
    if (pread(fd, bytes, sizeof bytes, 0) != sizeof bytes)
        return false;
    struct cursor in = cursor_over(bytes, sizeof bytes, bytes[EI_DATA] == ELFDATA2MSB);
    cursor_take(&in, EI_NIDENT + 2);
    uint16_t machine = cursor_uint(&in, 2);
    return !arch || machine == arch->elf_machine ||
           (arch->narrow && machine == arch->narrow->elf_machine);
}

static bool try_path(const struct perf_binaries *binaries, const char *path, struct identity *id)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    if (is_for(binaries->survey->arch, fd))
        *id = identity_of(fd);
    close(fd);
    return id->size;
}

// A search path may be a copy of the target's root, the file's directory, or the file.
static char *search_by_path(const struct perf_binaries *binaries, const char *path,
                            struct identity *id)
{
    g_autofree char *name = g_path_get_basename(path);
    for (size_t i = 0; i < binaries->header->n_search_paths; i++) {
        const char *place = binaries->header->search_paths[i];
        g_autofree char *in_root = g_build_filename(place, path, NULL);
        g_autofree char *in_directory = g_build_filename(place, name, NULL);
        g_autofree char *own_name = g_path_get_basename(place);
        const char *candidates[] = {in_root, in_directory,
                                    g_str_equal(own_name, name) ? place : ""};
        for (size_t j = 0; j < G_N_ELEMENTS(candidates); j++)
            if (try_path(binaries, candidates[j], id))
                return g_strdup(candidates[j]);
    }
    return NULL;
}

// An overlay file system may add bits at the top of an inode's number.
static bool is_other_file(const struct perf_binaries *binaries, const struct perf_mapping *mapping)
{
    struct stat status;
    const struct timespec *written = &binaries->written;
    return stat(mapping->path, &status) == 0 &&
           ((mapping->inode && (uint32_t)mapping->inode != (uint32_t)status.st_ino) ||
            (status.st_mtim.tv_sec == written->tv_sec ? status.st_mtim.tv_nsec > written->tv_nsec
                                                      : status.st_mtim.tv_sec > written->tv_sec));
}

static void guess_by_path(const struct perf_binaries *binaries, const struct perf_mapping *mapping,
                          struct mapped_file *mapped, struct identity *id)
{
    if ((mapped->guess = search_by_path(binaries, mapping->path, id)))
        return;
    if (is_other_file(binaries, mapping))
        mapped->stale = g_strdup(mapping->path);
    else if (try_path(binaries, mapping->path, id))
        mapped->guess = g_strdup(mapping->path);
}

// This process's vDSO stands in for the recorded one if it has its build ID or, failing one, if
// the kernels have the same name. Returns whether it does.
static bool offer_own_vdso(const struct perf_survey *survey, struct identity *id, Pb__File *file)
{
    ElfW(Ehdr) *vdso = (ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
    int fd = vdso ? memfd_create("sonde-vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    size_t size = vdso->e_shoff + vdso->e_shnum * vdso->e_shentsize;
    struct identity own = frame_file_write(fd, vdso, size) ? identity_of(fd) : (struct identity){0};
    close(fd);
    struct utsname host;
    if (id->size ? memcmp(id, &own, sizeof own) != 0
                 : uname(&host) != 0 || !g_str_equal(host.release, survey->kernel) ||
                       !g_str_equal(host.machine, survey->machine))
        return false;
    *id = own;
    file->image = (ProtobufCBinaryData){size, (uint8_t *)vdso};
    return true;
}

static void announce(struct perf_binaries *binaries, const struct perf_mapping *mapping)
{
    const struct identity *listed = g_hash_table_lookup(binaries->survey->build_ids, mapping->path);
    bool is_vdso = g_str_equal(mapping->path, "[vdso]");
    struct identity id = listed && !mapping->build_id.size ? *listed : mapping->build_id;
    // A vDSO is part of its kernel's image.
    bool verified = id.size || (is_vdso && perf_kernel_is_running(&binaries->survey->kernel_id));
    struct mapped_file mapped = {0};
    Pb__File file = PB__FILE__INIT;
    if (is_vdso && mapping->range.runtime_addr > UINT32_MAX &&
        offer_own_vdso(binaries->survey, &id, &file) && !verified)
        mapped.guess = g_strdup("this machine's [vdso]");
    if (!id.size && g_path_is_absolute(mapping->path))
        guess_by_path(binaries, mapping, &mapped, &id);
    file.id = binaries->files->len;
    file.path = (char *)mapping->path;
    file.identity = (ProtobufCBinaryData){id.size, id.bytes};
    file.identity_is_hash = id.is_hash;
    batcher_add_file(binaries->batcher, &file);
    g_array_append_val(binaries->files, mapped);
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return *path != '/' && !g_str_equal(path, "[vdso]");
}

uint32_t perf_binaries_number(struct perf_binaries *binaries, const struct perf_mapping *mapping)
{
    if (is_anonymous(mapping->path))
        return 0;
    g_autofree char *id = perf_cache_key(&mapping->build_id);
    g_autofree char *key =
        g_strdup_printf("%s %" G_GUINT64_FORMAT " %s", id, mapping->inode, mapping->path);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(binaries->numbers, key));
    if (number)
        return number;
    number = binaries->files->len;
    g_hash_table_insert(binaries->numbers, g_steal_pointer(&key), GUINT_TO_POINTER(number));
    announce(binaries, mapping);
    return number;
}

void perf_binaries_use(struct perf_binaries *binaries, uint32_t number)
{
    file_at(binaries, number)->used = true;
}

// Of the files in use that are stale, or else guessed. NULL if there are none.
static char *list_files(const struct perf_binaries *binaries, bool of_stale)
{
    g_autoptr(GString) names = g_string_new("");
    unsigned count = 0;
    for (size_t i = 0; i < binaries->files->len; i++) {
        const struct mapped_file *file = file_at(binaries, i);
        const char *name = of_stale ? file->stale : file->guess;
        if (file->used && name && count++ < MAX_NAMES)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
    if (count > MAX_NAMES)
        g_string_append_printf(names, " and %u more", count - MAX_NAMES);
    return count ? g_strdup(names->str) : NULL;
}

char *perf_binaries_warning(const struct perf_binaries *binaries)
{
    g_autofree char *guessed = list_files(binaries, false), *stale = list_files(binaries, true);
    if (!guessed && !stale)
        return NULL;
    GString *text = g_string_new("");
    if (stale)
        g_string_append_printf(text,
                               "These are not the files that ran, so their functions have no "
                               "names: %s. Import again with the right ones under -search-dir. ",
                               stale);
    if (guessed)
        g_string_append_printf(text,
                               "These were taken by path and not verified, because perf recorded "
                               "no build ID for them: %s. If they are not the builds that ran, "
                               "names are wrong. ",
                               guessed);
    return g_string_free(g_string_append(text, "Record with --buildid-mmap."), false);
}
