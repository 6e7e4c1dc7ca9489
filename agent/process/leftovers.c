#include "agent/process/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/os/sudo_user.h"
#include "agent/os/system.h"
#include "proto/clock.h"

#define PREFIX "sonde-"
#define RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

enum {
    DIR_NAME_BYTES = sizeof "run-01234567" - 1,
    MAX_LIST_BYTES = 8 << 20,
};

struct upload {
    uint32_t crc;
    uint32_t may_change; // it is whole, and has not been compared since the application ended
    char name[NAME_MAX + 1];
};

static bool is_unchanged(const struct leftovers *leftovers, int dir_fd, const struct upload *upload)
{
    int fd = openat(dir_fd, upload->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    uint8_t bytes[16384];
    uint32_t crc = 0;
    ssize_t got;
    while ((got = read(fd, bytes, sizeof bytes)) > 0)
        crc = framer_crc(leftovers->framer, crc, bytes, got);
    fd_close(&fd);
    return got == 0 && crc == upload->crc;
}

// Returns how many uploads are unchanged.
static unsigned visit_uploads(struct leftovers *leftovers, bool removes)
{
    unsigned count = 0;
    int dir_fd = open(leftovers->dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (struct upload *upload = BUFFER_ITEMS(&leftovers->uploads, struct upload);
         upload != BUFFER_END(&leftovers->uploads, struct upload); upload++) {
        upload->name[NAME_MAX] = '\0';
        if (strchr(upload->name, '/') ||
            (upload->may_change && !is_unchanged(leftovers, dir_fd, upload)))
            continue;
        upload->may_change = false;
        count += !removes || unlinkat(dir_fd, upload->name, 0) == 0;
    }
    fd_close(&dir_fd);
    return count;
}

bool leftovers_has_work(struct leftovers *leftovers)
{
    DIR *dir = opendir(leftovers->dir);
    unsigned count = 0;
    while (dir && readdir(dir))
        count++;
    if (dir)
        closedir(dir);
    return count > visit_uploads(leftovers, false) + 2;
}

void leftovers_close(struct leftovers *leftovers, bool runs_on)
{
    uint32_t rate = leftovers->head.max_sample_rate;
    if (rate && system_read_number(RATE_PATH, "", rate) < rate) {
        int fd = open(RATE_PATH, O_WRONLY | O_CLOEXEC);
        dprintf(fd, "%u", rate);
        fd_close(&fd);
    }
    if (leftovers->list_fd >= 0 && !(runs_on && leftovers->uploads.size)) {
        visit_uploads(leftovers, true);
        unlinkat(AT_FDCWD, leftovers->dir, AT_REMOVEDIR);
        unlink(leftovers->list_path);
    }
    fd_close(&leftovers->list_fd);
    buffer_release(&leftovers->uploads);
    framer_free(leftovers->framer);
}

// Whether a known user is alive, or any process works in the directory or runs a program from it.
static bool is_in_use(const struct leftovers *old)
{
    bool found = false;
    for (int i = 0; i < LEFTOVERS_MAX_USERS; i++) {
        uint32_t pid = old->head.users[i].pid;
        found |= procfs_is_alive(pid) &&
                 (uint32_t)procfs_start_ticks(pid) == old->head.users[i].start_ticks;
    }
    struct buffer pids = procfs_list(0);
    for (size_t i = 0; i < 2 * BUFFER_COUNT(&pids, uint32_t) && !found; i++) {
        char path[32], target[PATH_MAX] = "";
        snprintf(path, sizeof path, i % 2 ? "/proc/%u/exe" : "/proc/%u/cwd",
                 BUFFER_ITEMS(&pids, uint32_t)[i / 2]);
        found =
            readlink(path, target, sizeof target - 1) > 0 && strstr(target, strrchr(old->dir, '/'));
    }
    buffer_release(&pids);
    return found;
}

static void name_paths(struct leftovers *leftovers, const char *parent_dir, const char *dir_name)
{
    snprintf(leftovers->dir, PATH_MAX, "%s/%.*s", parent_dir, DIR_NAME_BYTES, dir_name);
    snprintf(leftovers->list_path, PATH_MAX, "%s/" PREFIX "%.*s.list", parent_dir, DIR_NAME_BYTES,
             dir_name);
    snprintf(leftovers->output_path, PATH_MAX, "%s/" PREFIX "%.*s.out", parent_dir, DIR_NAME_BYTES,
             dir_name);
}

// Others may be able to put files there, so it must be this user's or the directory's owner's.
static void clear(int parent_fd, const char *parent_dir, const char *name)
{
    struct leftovers old = {
        .framer = framer_new(),
        .list_fd = openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    struct stat status, parent;
    if (fstat(old.list_fd, &status) != 0 || fstat(parent_fd, &parent) != 0 ||
        (status.st_uid != geteuid() && status.st_uid != parent.st_uid) ||
        flock(old.list_fd, LOCK_EX | LOCK_NB) != 0) {
        fd_close(&old.list_fd);
    } else if (strstr(name, ".out")) {
        unlinkat(parent_fd, name, 0);
        fd_close(&old.list_fd);
    } else if (status.st_size < MAX_LIST_BYTES &&
               read(old.list_fd, &old.head, sizeof old.head) >= 0) {
        ssize_t size =
            read(old.list_fd, buffer_reserve(&old.uploads, status.st_size + 1), status.st_size);
        old.uploads.size = size > 0 ? size - size % sizeof(struct upload) : 0;
        name_paths(&old, parent_dir, name + strlen(PREFIX));
    }
    leftovers_close(&old, old.uploads.size && is_in_use(&old));
}

void leftovers_open(struct leftovers *leftovers, const char *parent_dir)
{
    DIR *dir = opendir(parent_dir);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (strncmp(entry->d_name, PREFIX "run-", strlen(PREFIX "run-")) == 0 &&
            strchr(entry->d_name, '.') == entry->d_name + strlen(PREFIX) + DIR_NAME_BYTES)
            clear(dirfd(dir), parent_dir, entry->d_name);
    if (dir)
        closedir(dir);

    *leftovers = (struct leftovers){.list_fd = -1, .framer = framer_new()};
    char name[DIR_NAME_BYTES + 1];
    snprintf(name, sizeof name, "run-%08x",
             (unsigned)clock_read_ns(CLOCK_REALTIME) ^ (unsigned)getpid() << 16);
    name_paths(leftovers, parent_dir, name);
}

// Fails with errno.
static bool write_list(struct leftovers *leftovers)
{
    if (leftovers->list_fd < 0) {
        leftovers->list_fd =
            open(leftovers->list_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (leftovers->list_fd < 0)
            return false;
        flock(leftovers->list_fd, LOCK_EX);
        sudo_user_give(leftovers->list_path);
    }
    return pwrite(leftovers->list_fd, &leftovers->head, sizeof leftovers->head, 0) >= 0 &&
           pwrite(leftovers->list_fd, leftovers->uploads.bytes, leftovers->uploads.size,
                  sizeof leftovers->head) >= 0;
}

int leftovers_add_upload(struct leftovers *leftovers, const char *name, unsigned mode)
{
    errno = EINVAL;
    struct upload upload = {0};
    if (strchr(name, '/') || snprintf(upload.name, sizeof upload.name, "%s", name) > NAME_MAX)
        return -1;
    buffer_append(&leftovers->uploads, &upload, sizeof upload);
    if (!write_list(leftovers) || (!leftovers->has_dir && mkdir(leftovers->dir, 0700) != 0))
        return -1;
    leftovers->has_dir = true;
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", leftovers->dir, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
    if (fd >= 0) {
        sudo_user_give(path);
        sudo_user_give(leftovers->dir);
    }
    return fd;
}

void leftovers_extend_upload(struct leftovers *leftovers, const void *bytes, size_t size,
                             bool is_last)
{
    struct upload *upload = BUFFER_END(&leftovers->uploads, struct upload) - 1;
    upload->crc = framer_crc(leftovers->framer, upload->crc, bytes, size);
    if ((upload->may_change = is_last))
        write_list(leftovers);
}

void leftovers_add_user(struct leftovers *leftovers, uint32_t pid)
{
    if (!leftovers->has_dir || leftovers->user_count == LEFTOVERS_MAX_USERS)
        return;
    leftovers->head.users[leftovers->user_count].pid = pid;
    leftovers->head.users[leftovers->user_count++].start_ticks = procfs_start_ticks(pid);
    write_list(leftovers);
}

void leftovers_keep_sample_rate(struct leftovers *leftovers)
{
    leftovers->head.max_sample_rate = system_read_number(RATE_PATH, "", 0);
    write_list(leftovers);
}
