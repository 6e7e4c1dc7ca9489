#include "agent/sources/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "agent/os/prefix.h"
#include "agent/os/system.h"
#include "agent/sources/io/sockets.h"

#define DELETED " (deleted)"
#define SOCKET "socket:["

enum {
    LINK_BYTES = 64,
    NFS = 0x6969,
    RECENT_S = 3,
    STAT_FROM_CACHE = 0x4000, // AT_STATX_DONT_SYNC
    STAT_TYPE_AND_LINKS = 5,
};

// The kernel's struct statx, which older SDKs lack.
struct status {
    uint32_t unused[4], links, owners[2];
    uint16_t mode;
    uint64_t more[12];
    uint32_t own_device[2], home_device[2];
    uint64_t spare[14];
};

struct io_file *io_file_new(const char *name, enum io_file_kind kind)
{
    struct io_file *file = must_alloc(sizeof *file);
    *file = (struct io_file){1, name ? must_strdup(name) : NULL, .kind = kind, .asked_flags = -1};
    return file;
}

struct io_file *io_file_ref(struct io_file *file)
{
    if (file)
        file->references++;
    return file;
}

void io_file_unref(struct io_file *file)
{
    if (!file || --file->references)
        return;
    free(file->name);
    free(file->path);
    buffer_release(&file->sums);
    free(file);
}

static enum io_file_kind kind_of_name(const char *path)
{
    if (starts_with(path, "pipe:") || starts_with(path, SOCKET))
        return *path == 'p' ? IO_OF_PIPE : IO_OF_SOCKET;
    if (*path != '/' || starts_with(path, "/proc/") || starts_with(path, "/sys/"))
        return IO_OF_OTHER;
    return starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/") ? IO_OF_DEVICE
                                                                         : IO_OF_FILE;
}

enum io_file_kind io_file_kind(const struct io_file *file)
{
    if (file->kind || file->is_fifo)
        return file->kind ?: IO_OF_PIPE;
    return file->name ? kind_of_name(file->name) : IO_OF_UNKNOWN;
}

bool io_file_is_synced(const struct io_file *file)
{
    return file->is_synced || (file->asked_flags >= 0 && file->asked_flags & O_DSYNC);
}

// A directory's name is good if it was read before the call: its end would have been seen by now.
void io_file_set_path(struct io_file *file, const struct io_file *dir, const char *path,
                      uint64_t time_ns)
{
    const char *start = *path == '/'                           ? ""
                        : !dir                                 ? NULL
                        : dir->name && dir->asked_ns < time_ns ? dir->name
                                                               : dir->path;
    char whole[PATH_MAX], *end = whole;
    if (!start || !*path || snprintf(whole, sizeof whole, "%s/%s/", start, path) >= PATH_MAX)
        return;
    for (const char *at = whole; *at; at++)
        if (starts_with(at, "/./"))
            at++;
        else if (*at != '/' || (at[1] != '/' && (at[1] || end == whole)))
            *end++ = *at;
    *end = '\0';
    file->path = must_strdup(whole);
}

void io_file_meet(struct io_file *file, uint32_t pid, int fd)
{
    if (file->asked_ns || file->name)
        return;
    file->pid = pid;
    file->fd = fd;
}

void io_file_leave(struct io_file *file, uint32_t pid, int fd, uint64_t time_ns)
{
    if (file->pid != pid || file->fd != fd)
        return;
    file->pid = 0;
    if (file->asked_ns < time_ns)
        return;
    free(file->name);
    file->name = NULL;
    file->asked_ns = file->device = file->lacks_address = file->is_fifo = 0;
    file->asked_flags = -1;
}

// A plain stat would make NFS write out the application's data. Before Linux 4.11 there is no
// other.
static bool read_status(const char *path, struct status *status)
{
    *status = (struct status){0};
    if (syscall(SYS_statx, AT_FDCWD, path, STAT_FROM_CACHE, STAT_TYPE_AND_LINKS, status) == 0)
        return true;
    struct statfs system;
    struct stat plain;
    if (errno != ENOSYS || statfs(path, &system) != 0 || system.f_type == NFS ||
        stat(path, &plain) != 0)
        return false;
    *status = (struct status){.links = plain.st_nlink,
                              .mode = plain.st_mode,
                              .own_device = {major(plain.st_rdev), minor(plain.st_rdev)},
                              .home_device = {major(plain.st_dev), minor(plain.st_dev)}};
    return true;
}

static uint32_t device_of(const struct status *status)
{
    const uint32_t *numbers = S_ISBLK(status->mode) ? status->own_device : status->home_device;
    return numbers[0] ? numbers[0] << MINOR_BITS | numbers[1] : 0;
}

static char *link_of(const struct io_file *file, const char *folder, char link[LINK_BYTES])
{
    snprintf(link, LINK_BYTES, file->fd == AT_FDCWD ? "/proc/%u/cwd" : "/proc/%u/%s/%d", file->pid,
             folder, file->fd);
    return link;
}

static bool read_link(const char *link, char text[PATH_MAX])
{
    ssize_t size = readlink(link, text, PATH_MAX - 1);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

void io_file_ask(struct io_file *file)
{
    if (file->name || file->asked_ns || !file->pid)
        return;
    char link[LINK_BYTES], name[PATH_MAX], digits[16] = "";
    struct status status;
    bool has_name = read_link(link_of(file, "fd", link), name),
         has_status = read_status(link, &status);
    if (has_name && file->fd != AT_FDCWD)
        system_read_field(link_of(file, "fdinfo", link), "flags", digits, sizeof digits);
    file->asked_ns = system_now_ns();
    if (!has_name)
        return;
    size_t length = strlen(name), kept = length - strlen(DELETED);
    if (!status.links && kept < length && strcmp(name + kept, DELETED) == 0)
        name[kept] = '\0';
    file->name = must_strdup(name);
    file->device = has_status ? device_of(&status) : 0;
    file->lacks_address = starts_with(name, SOCKET);
    file->asked_flags = *digits ? (int)strtol(digits, NULL, 8) : -1;
    file->is_fifo = S_ISFIFO(status.mode);
}

void io_dir_cache_release(struct io_dir_cache *cache)
{
    free(cache->given);
    free(cache->real);
    *cache = (struct io_dir_cache){0};
}

// Such a link may have led elsewhere when the file was opened.
static bool has_recent_link(char *dir)
{
    bool has_one = false;
    for (char *end = dir; *end && !has_one;) {
        end += 1 + strcspn(end + 1, "/");
        char after = *end;
        struct stat own;
        *end = '\0';
        has_one = lstat(dir, &own) != 0 ||
                  (S_ISLNK(own.st_mode) && own.st_ctime + RECENT_S >= time(NULL));
        *end = after;
    }
    return has_one;
}

static void resolve_dir(struct io_dir_cache *cache, const char *dir)
{
    io_dir_cache_release(cache);
    char link[LINK_BYTES], real[PATH_MAX];
    struct status status;
    int fd = open(*dir ? dir : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    // Under /proc, a link may lead to the agent's own directory.
    bool is_real = read_link(link, real) && kind_of_name(real) != IO_OF_OTHER && *dir;
    cache->given = must_strdup(dir);
    is_real = is_real && strcmp(real, dir) != 0 && !has_recent_link(cache->given);
    cache->real = must_strdup(is_real ? real + (real[1] == '\0') : dir);
    cache->device = read_status(link, &status) ? device_of(&status) : 0;
    fd_close(&fd);
}

void io_file_fall_back(struct io_file *file, struct io_dir_cache *cache)
{
    if (file->name || !file->path)
        return;
    file->pid = 0;
    if (!cache || kind_of_name(file->path) != IO_OF_FILE) {
        file->name = must_strdup(file->path);
        return;
    }
    char *last = strrchr(file->path, '/'), name[PATH_MAX];
    *last = '\0';
    if (!cache->given || strcmp(cache->given, file->path) != 0)
        resolve_dir(cache, file->path);
    *last = '/';
    bool fits = snprintf(name, sizeof name, "%s%s", cache->real, last) < PATH_MAX;
    file->name = must_strdup(fits ? name : file->path);
    file->device = cache->device;
}

// The descriptor only says in which table to look. The socket is found there by its own number.
void io_file_find_address(struct io_file *file)
{
    char link[LINK_BYTES], protocol[16] = "";
    file->lacks_address = false;
    getxattr(link_of(file, "fd", link), "system.sockprotoname", protocol, sizeof protocol - 1);
    char *name =
        io_socket_name(file->pid, strtoull(file->name + strlen(SOCKET), NULL, 10), protocol);
    if (!name)
        return;
    free(file->name);
    file->name = name;
    file->kind = IO_OF_SOCKET;
}
