#include "host/symbols/find/search_index.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

struct search_index {
    char **roots;
    const struct notifier *notifier;
    bool listed, identified;
    GPtrArray *paths;        // every file; owns the strings that the others point to
    GPtrArray *unhashed;     // binaries without a build ID
    GHashTable *by_name;     // base name -> GPtrArray of paths
    GHashTable *by_identity; // identity as text -> GPtrArray of paths
    GPtrArray *none;
};

// What fills build trees and sysroots. Such a file is opened only if a binary has its very name.
static const char *const unlikely_suffixes[] = {
    ".o",   ".a",    ".d",   ".dwo",  ".ko",    ".c",    ".h",    ".cc", ".cpp",  ".hpp",
    ".rs",  ".rlib", ".py",  ".pyc",  ".txt",   ".html", ".png",  ".gz", ".json", ".cmake",
    ".S",   ".s",    ".cmd", ".lo",   ".la",    ".Po",   ".Plo",  ".am", ".in",   ".m4",
    ".mk",  ".sh",   ".pl",  ".pm",   ".go",    ".js",   ".po",   ".mo", ".md",   ".rst",
    ".xml", ".yaml", ".dts", ".dtsi", ".patch", ".pc",   ".conf", NULL,
};

static GHashTable *path_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                 (GDestroyNotify)g_ptr_array_unref);
}

static void path_table_add(GHashTable *table, const char *key, char *path)
{
    GPtrArray *paths = g_hash_table_lookup(table, key);
    if (!paths) {
        paths = g_ptr_array_new();
        g_hash_table_insert(table, g_strdup(key), paths);
    }
    g_ptr_array_add(paths, path);
}

struct search_index *search_index_new(const char *const *paths, const struct notifier *notifier)
{
    struct search_index *index = g_new0(struct search_index, 1);
    index->roots = g_strdupv((char **)paths);
    index->notifier = notifier;
    index->paths = g_ptr_array_new_with_free_func(g_free);
    index->unhashed = g_ptr_array_new();
    index->by_name = path_table_new();
    index->by_identity = path_table_new();
    index->none = g_ptr_array_new();
    return index;
}

void search_index_free(struct search_index *index)
{
    if (!index)
        return;
    g_ptr_array_unref(index->none);
    g_hash_table_unref(index->by_identity);
    g_hash_table_unref(index->by_name);
    g_ptr_array_unref(index->unhashed);
    g_ptr_array_unref(index->paths);
    g_strfreev(index->roots);
    g_free(index);
}

static void add_file(struct search_index *index, char *path)
{
    const char *slash = strrchr(path, '/');
    g_ptr_array_add(index->paths, path);
    path_table_add(index->by_name, slash ? slash + 1 : path, path);
}

// Search paths may overlap, and a mounted root file system may have /proc and /sys in it.
static bool should_enter(DIR *dir, GHashTable *visited)
{
    struct stat status;
    struct statfs system;
    if (fstat(dirfd(dir), &status) != 0 || fstatfs(dirfd(dir), &system) != 0 ||
        system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC)
        return false;
    return g_hash_table_add(
        visited, g_strdup_printf("%jx:%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino));
}

static unsigned entry_type(const struct dirent *entry, const char *path)
{
    struct stat status;
    if (entry->d_type == DT_UNKNOWN && lstat(path, &status) == 0)
        return IFTODT(status.st_mode);
    return entry->d_type;
}

// Links to directories are not followed: in a sysroot they lead out into the host's own tree.
static void list_directory(struct search_index *index, const char *path, GHashTable *visited,
                           GQueue *pending)
{
    DIR *dir = opendir(path);
    if (!dir) {
        notifier_say(index->notifier, NOTICE_DETAIL, "cannot search %s: %s", path,
                     g_strerror(errno));
        return;
    }
    bool enter = should_enter(dir, visited);
    for (const struct dirent *entry; enter && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        if (g_str_equal(name, ".") || g_str_equal(name, "..") || g_str_equal(name, ".git"))
            continue;
        g_autofree char *child = g_build_filename(path, name, NULL);
        unsigned type = entry_type(entry, child);
        if (type == DT_DIR)
            g_queue_push_tail(pending, g_steal_pointer(&child));
        else if (type == DT_REG || type == DT_LNK)
            add_file(index, g_steal_pointer(&child));
    }
    closedir(dir);
}

static void list_files(struct search_index *index)
{
    if (index->listed)
        return;
    index->listed = true;
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **root = index->roots; root && *root; root++) {
        GQueue pending = G_QUEUE_INIT;
        struct stat status;
        if (stat(*root, &status) != 0)
            notifier_say(index->notifier, NOTICE_WARNING,
                         "cannot search %s for symbols: %s. Check -search-dir.", *root,
                         g_strerror(errno));
        else if (S_ISDIR(status.st_mode))
            g_queue_push_tail(&pending, g_strdup(*root));
        else
            add_file(index, g_strdup(*root));
        while (pending.length) {
            g_autofree char *path = g_queue_pop_head(&pending);
            list_directory(index, path, visited, &pending);
        }
    }
}

static void add_identity(struct search_index *index, struct identity identity, char *path)
{
    g_autofree char *key = identity_to_text(&identity);
    if (identity.size)
        path_table_add(index->by_identity, key, path);
}

static void read_build_id(struct search_index *index, char *path)
{
    const char *suffix = strrchr(path, '.');
    int fd = suffix && g_strv_contains(unlikely_suffixes, suffix) ? -1 : elf_file_open_fd(path);
    if (fd < 0)
        return;
    struct identity_scan scan;
    if (!identity_scan_begin(&scan, fd, 0)) {
        add_identity(index, scan.identity, path);
        close(fd);
        return;
    }
    owned(elf_file) file = elf_file_new(fd, path);
    if (!file || file->header.e_type == ET_CORE)
        return;
    add_identity(index, elf_file_build_id(file), path);
    if (file->has_code)
        g_ptr_array_add(index->unhashed, path);
}

static void hash_files(struct search_index *index)
{
    for (size_t i = 0; i < index->unhashed->len; i++) {
        char *path = index->unhashed->pdata[i];
        int fd = elf_file_open_fd(path);
        if (fd >= 0) {
            add_identity(index, identity_of(fd), path);
            close(fd);
        }
    }
    g_ptr_array_set_size(index->unhashed, 0);
}

const GPtrArray *search_index_by_name(struct search_index *index, const char *base_name)
{
    list_files(index);
    const GPtrArray *paths = g_hash_table_lookup(index->by_name, base_name);
    return paths ? paths : index->none;
}

const GPtrArray *search_index_by_identity(struct search_index *index,
                                          const struct identity *identity)
{
    list_files(index);
    for (size_t i = 0; !index->identified && i < index->paths->len; i++)
        read_build_id(index, index->paths->pdata[i]);
    index->identified = true;
    if (identity->is_hash)
        hash_files(index);
    g_autofree char *key = identity_to_text(identity);
    const GPtrArray *paths = g_hash_table_lookup(index->by_identity, key);
    return paths ? paths : index->none;
}

bool search_index_is_root(const struct search_index *index, const char *path, size_t length)
{
    for (char **root = index->roots; root && *root; root++)
        if (strlen(*root) >= length && g_str_has_prefix(path, *root))
            return true;
    return false;
}
