#include "agent/os/device_memory.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/prefix.h"
#include "agent/os/procfs.h"

enum {
    REACH_BYTES = 64 << 10, // of a copy
    MIN_STACK_BYTES = 16 << 10,
    MAX_DATA_BYTES = 128 << 10, // of a library's zeroed variables, which follow its file
    PATH_BYTES = 96,
    PCI_RESOURCES = 6,
};

#define PCI_DEVICES "/sys/bus/pci/devices"

// The names in /dev that have only plain memory to map, or nothing. Each may go on with anything
// but a small letter, as in spidev0.1. After a star, that may follow too.
static const char plain_devices[] =
    "shm zero hugepages ashmem binder* hwbinder vndbinder dma_heap udmabuf ion "
    "dri nvidia* mali kgsl fb snd video v4l media "
    "null full random urandom hwrng kmsg port mqueue cpu "
    "tty* pts ptmx pty* console vcs* hvc vport input uinput hidraw hidg psaux "
    "i2c spidev gpiochip iio rtc pps ptp watchdog rpmsg tpm* bus rfkill "
    "mtd ubi mmcblk nvme sg bsg loop mapper btrfs fuse autofs "
    "net ppp vsock vhost kvm userfaultfd vga_arbiter snapshot ";

static bool is_plain(const char *name)
{
    for (const char *known = plain_devices; *known; known = strchr(known, ' ') + 1) {
        size_t length = strcspn(known, "* ");
        if (strncmp(name, known, length) == 0 && (known[length] == '*' || !islower(name[length])))
            return true;
    }
    return false;
}

// A device that is not known to be plain, such as a vendor's own, is taken to have them.
static bool has_registers(const char *path)
{
    if (starts_with(path, "/dev/"))
        return !is_plain(path + strlen("/dev/"));
    return starts_with(path, "anon_inode:[vfio") ||
           (starts_with(path, "/sys/devices/") && strstr(path, "/resource"));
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
        char target[PATH_MAX] = "";
        struct stat status;
        has_one = readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) > 0 &&
                  has_registers(target) && fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
                  (S_ISCHR(status.st_mode) || !starts_with(target, "/dev/"));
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

// A mapping keeps its file open, so the closing comes when the driver is done.
static void watch(struct device_watch *devices, const char *path)
{
    int number = inotify_add_watch(devices->fd, path, IN_OPEN | IN_CLOSE);
    devices->newest = MAX(devices->newest, number);
}

static void watch_pci_resources(struct device_watch *devices, char *path)
{
    char *end = path + strlen(path);
    for (unsigned i = 0; i < 2 * PCI_RESOURCES; i++) {
        snprintf(end, 16, "/resource%c%s", '0' + i / 2, i % 2 ? "_wc" : "");
        watch(devices, path);
    }
}

static void watch_below(struct device_watch *devices, const char *parent, bool is_pci)
{
    // A new device may become readable only once udev has seen it.
    inotify_add_watch(devices->fd, parent, DEVICE_APPEARS);
    DIR *dir = opendir(parent);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char path[PATH_BYTES];
        if (*entry->d_name == '.' ||
            snprintf(path, sizeof path, "%s/%s", parent, entry->d_name) >= PATH_BYTES - 16)
            continue;
        if (is_pci)
            watch_pci_resources(devices, path);
        else if (entry->d_type == DT_CHR && has_registers(path))
            watch(devices, path);
        else if (entry->d_type == DT_DIR && has_registers(path))
            watch_below(devices, path, false);
    }
    if (dir)
        closedir(dir);
}

bool device_memory_watch(struct device_watch *devices)
{
    int newest = devices->newest;
    watch_below(devices, "/dev", false);
    watch_below(devices, PCI_DEVICES, true);
    return devices->newest != newest;
}
