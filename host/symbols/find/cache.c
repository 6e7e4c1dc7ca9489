#include "host/symbols/find/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

// Unfinished copies have it too, so that those of a killed process are dropped in their turn.
#define SUFFIX ".elf"
#define SECTION_SUFFIX ".section"

struct cache {
    char *dir;
    uint64_t limit_bytes;
    const struct notifier *notifier;
    bool warned;
    GSList *writers; // threads
};

struct entry {
    char *path;
    uint64_t size_bytes;
    struct timespec used;
};

struct cache *cache_new(const char *dir, uint64_t limit_bytes, const struct notifier *notifier)
{
    struct cache *cache = g_new(struct cache, 1);
    *cache = (struct cache){.dir = g_strdup(dir), .limit_bytes = limit_bytes, .notifier = notifier};
    return cache;
}

void cache_free(struct cache *cache)
{
    if (!cache)
        return;
    for (const GSList *writer = cache->writers; writer; writer = writer->next)
        g_thread_join(writer->data);
    g_slist_free(cache->writers);
    g_free(cache->dir);
    g_free(cache);
}

static char *entry_path(const struct cache *cache, const struct identity *identity)
{
    g_autofree char *name = identity_to_text(identity);
    return g_strconcat(cache->dir, "/", name, SUFFIX, NULL);
}

struct elf_file *cache_get(struct cache *cache, const struct identity *identity)
{
    if (!cache->dir)
        return NULL;
    g_autofree char *path = entry_path(cache, identity);
    owned(elf_file) file = elf_file_open_matching(path, identity);
    if (!file || !file->has_code)
        return NULL;
    file->is_cached = true;
    // Use is recorded as the access time: a new modification time would tell other processes that
    // the file changed under them.
    futimens(file->fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return g_steal_pointer(&file);
}

// Sections come last, since they can be made again.
static int compare_dearest_first(const void *left, const void *right)
{
    int order = g_str_has_suffix(((const struct entry *)left)->path, SECTION_SUFFIX) -
                g_str_has_suffix(((const struct entry *)right)->path, SECTION_SUFFIX);
    if (order)
        return order;
    const struct timespec *a = &((const struct entry *)left)->used;
    const struct timespec *b = &((const struct entry *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static void make_room(const struct cache *cache, uint64_t needed_bytes)
{
    g_autoptr(GDir) dir = g_dir_open(cache->dir, 0, NULL);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry));
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(cache->dir, name, NULL);
        struct stat status;
        bool is_entry = g_str_has_suffix(name, SUFFIX) || g_str_has_suffix(name, SECTION_SUFFIX) ||
                        g_str_has_suffix(name, SPARSE_FILE_SUFFIX);
        if (!is_entry || lstat(path, &status) != 0)
            continue;
        struct entry entry = {g_steal_pointer(&path), status.st_size, status.st_atim};
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, compare_dearest_first);
    uint64_t total_bytes = needed_bytes;
    for (size_t i = 0; i < entries->len; i++) {
        struct entry *entry = &g_array_index(entries, struct entry, i);
        total_bytes += entry->size_bytes;
        if (total_bytes > cache->limit_bytes)
            unlink(entry->path);
        g_free(entry->path);
    }
}

// Sets errno if the disk is full, which a short write does not.
static bool write_bytes(GBytes *bytes, int fd)
{
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    errno = ENOSPC;
    return write(fd, data, size) == (ssize_t)size;
}

static bool copy_contents(const struct elf_file *file, int fd)
{
    for (off_t offset = 0; offset < file->status.st_size;) {
        ssize_t sent = sendfile(fd, file->fd, &offset, file->status.st_size - offset);
        if (sent == 0 || (sent < 0 && errno != EINTR))
            break;
    }
    return lseek(fd, 0, SEEK_CUR) == file->status.st_size;
}

// Writes `file`, or without one `bytes`. Returns 0 or an errno. A file that changes meanwhile is
// left out, which is no fault of the cache.
static int write_entry(const struct cache *cache, const char *path, const struct elf_file *file,
                       GBytes *bytes)
{
    g_autofree char *partial = g_build_filename(cache->dir, "partial-XXXXXX" SUFFIX, NULL);
    if (g_mkdir_with_parents(cache->dir, 0700) != 0)
        return errno;
    make_room(cache, file ? (uint64_t)file->status.st_size : g_bytes_get_size(bytes));
    int fd = g_mkstemp_full(partial, O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int failure = (file ? copy_contents(file, fd) : write_bytes(bytes, fd)) ? 0 : errno;
    if (close(fd) != 0 && !failure)
        failure = errno;
    bool changed = file && elf_file_changed(file);
    if (!failure && !changed && rename(partial, path) != 0)
        failure = errno;
    if (failure || changed)
        unlink(partial);
    return changed ? 0 : failure;
}

static bool keep(struct cache *cache, const char *path, const struct elf_file *file, GBytes *bytes)
{
    int failure = write_entry(cache, path, file, bytes);
    if (failure && !cache->warned) {
        cache->warned = true;
        notifier_say(cache->notifier, NOTICE_WARNING,
                     "cannot keep binaries in %s: %s. They will be fetched again next time; set "
                     "XDG_CACHE_HOME to a writable directory.",
                     cache->dir, g_strerror(failure));
    }
    return !failure;
}

struct elf_file *cache_put(struct cache *cache, const struct identity *identity,
                           const struct elf_file *file)
{
    if (!cache->dir || (uint64_t)file->status.st_size > cache->limit_bytes)
        return NULL;
    g_autofree char *path = entry_path(cache, identity);
    return keep(cache, path, file, NULL) ? cache_get(cache, identity) : NULL;
}

void cache_get_parts(struct cache *cache, const char *name, struct sparse_file **sparse)
{
    if (!cache->dir)
        return;
    g_autofree char *path = g_build_filename(cache->dir, name, NULL);
    sparse_file_load(sparse, path, name);
    utimensat(AT_FDCWD, path, NULL, 0);
}

void cache_put_parts(struct cache *cache, const char *name, GBytes *saved)
{
    if (!cache->dir || g_bytes_get_size(saved) > cache->limit_bytes)
        return;
    g_autofree char *path = g_build_filename(cache->dir, name, NULL);
    keep(cache, path, NULL, saved);
}

static GBytes *get_section(void *context, const char *name)
{
    const struct cache *cache = context;
    g_autofree char *path = g_strconcat(cache->dir, "/", name, SECTION_SUFFIX, NULL);
    int fd = elf_file_open_fd(path);
    if (fd < 0)
        return NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    close(fd);
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

struct writing {
    const struct cache *cache;
    char *path;
    GBytes *bytes;
};

// A failure costs the next run only a little time, so it is not reported.
static void *write_section(void *data)
{
    struct writing *writing = data;
    write_entry(writing->cache, writing->path, NULL, writing->bytes);
    g_bytes_unref(writing->bytes);
    g_free(writing->path);
    g_free(writing);
    return NULL;
}

static void put_section(void *context, const char *name, GBytes *bytes)
{
    struct cache *cache = context;
    // One large program's debug data must not push out the binaries, which may be the only copies.
    if (g_bytes_get_size(bytes) > cache->limit_bytes / 16)
        return;
    struct writing *writing = g_new(struct writing, 1);
    *writing = (struct writing){cache, g_strconcat(cache->dir, "/", name, SECTION_SUFFIX, NULL),
                                g_bytes_ref(bytes)};
    GThread *thread = g_thread_try_new("cache", write_section, writing, NULL);
    if (thread)
        cache->writers = g_slist_prepend(cache->writers, thread);
    else
        write_section(writing);
}

struct section_cache cache_for_sections(struct cache *cache)
{
    return cache && cache->dir ? (struct section_cache){get_section, put_section, cache}
                               : (struct section_cache){0};
}
