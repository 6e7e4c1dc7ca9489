#include "agent/os/device_memory.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "agent/os/procfs.h"

enum {
    REACH_BYTES = 64 << 10, // of a copy
    MIN_STACK_BYTES = 16 << 10,
    MAX_DATA_BYTES = 128 << 10, // of a library's zeroed variables, which follow its file
    PATH_BYTES = 64,
};

// Lists of the beginnings of names in /dev.
static const char usual_devices[] = "mem\0uio\0gpiomem\0";
static const char plain_memory[] =
    "shm/\0zero\0hugepages/\0ashmem\0binder\0dri/\0nvidia\0mali\0kgsl\0"
    "fb\0snd/\0video\0";

static bool is_among(const char *name, const char *list)
{
    for (; *list; list += strlen(list) + 1)
        if (strncmp(name, list, strlen(list)) == 0)
            return true;
    return false;
}

static const char *name_in_dev(const char *path)
{
    return is_among(path, "/dev/\0") ? path + strlen("/dev/") : NULL;
}

// A vendor's own device is taken to have them.
static bool has_registers(const char *path)
{
    return name_in_dev(path) ? !is_among(name_in_dev(path), plain_memory)
                             : is_among(path, "/sys/devices/\0anon_inode:[vfio\0");
}

struct survey {
    uint64_t end_addr, reach_addr; // of the last mapping, and of a copy from the last stack
    bool follows_file;
    enum device_use use;
};

static void take_mapping(void *context, const struct mapped_file *mapped, uint64_t file_offset)
{
    (void)file_offset;
    struct survey *survey = context;
    // A copy stops at the first hole.
    if (mapped->runtime_addr != survey->end_addr)
        *survey = (struct survey){.use = survey->use};
    if (has_registers(mapped->path) && survey->use != DEVICES_ABOVE_STACK)
        survey->use =
            mapped->runtime_addr < survey->reach_addr ? DEVICES_ABOVE_STACK : DEVICES_USED;
    survey->end_addr = mapped->runtime_addr + mapped->size_bytes;
    if (!mapped->inode &&
        mapped->size_bytes >= (survey->follows_file ? MAX_DATA_BYTES : MIN_STACK_BYTES))
        survey->reach_addr = survey->end_addr + REACH_BYTES;
    survey->follows_file = mapped->inode;
}

static bool has_one_open(uint32_t pid)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%u/fd", procfs_living_thread(pid));
    DIR *dir = opendir(path);
    if (!dir)
        return false;
    bool has_one = false;
    for (const struct dirent *entry; !has_one && (entry = readdir(dir));) {
        char target[PATH_BYTES] = "";
        has_one = readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) > 0 &&
                  name_in_dev(target) && is_among(name_in_dev(target), usual_devices);
    }
    closedir(dir);
    return has_one;
}

// Descriptors first, since a driver closes its own once it has the mapping. The first thread's
// stack lies above all mappings.
enum device_use device_memory_use(uint32_t pid, bool counts_open)
{
    struct survey survey = {.use = counts_open && has_one_open(pid)};
    procfs_each_mapping(pid, true, take_mapping, &survey);
    return survey.use && procfs_status(pid, "Threads") < 2 ? DEVICES_USED : survey.use;
}

int device_memory_watch(void)
{
    int fd = -1;
    DIR *dir = opendir("/dev");
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char path[PATH_BYTES];
        if (!is_among(entry->d_name, usual_devices))
            continue;
        snprintf(path, sizeof path, "/dev/%.*s", PATH_BYTES / 2, entry->d_name);
        fd = fd >= 0 ? fd : inotify_init1(IN_CLOEXEC);
        inotify_add_watch(fd, path, IN_OPEN);
    }
    if (dir)
        closedir(dir);
    return fd;
}
