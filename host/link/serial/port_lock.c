#include "host/link/serial/port_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/major.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/base/error.h"

#define NOT_A_PORT "it is not a serial port. Name one such as /dev/ttyUSB0"

enum {
    FIRST_SERIAL_MINOR = 64
};

static bool is_pseudo_terminal(const char *real_path)
{
    return g_str_has_prefix(real_path, "/dev/pts/");
}

// As minicom and ser2net name it: /dev/pts/3 has LCK..pts_3.
static char *lock_path_of(const char *real_path)
{
    bool in_dev = g_str_has_prefix(real_path, "/dev/");
    g_autofree char *name = g_strdelimit(g_strdup(real_path + (in_dev ? 5 : 1)), "/", '_');
    return g_strconcat("/var/lock/LCK..", name, NULL);
}

// One that was killed still has its number until its parent waits for it.
static bool is_alive(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;
    return (kill(pid, 0) == 0 || errno == EPERM) &&
           !(g_file_get_contents(path, &status, NULL, NULL) && strstr(status, "\nState:\tZ"));
}

// The living process that a lock file names, or 0. Anybody may have put the file there.
static pid_t owner_of(const char *lock_path)
{
    char text[32] = "";
    int fd = open(lock_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return 0;
    pid_t pid = read(fd, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
    close(fd);
    return pid > 0 && is_alive(pid) ? pid : 0;
}

static bool has_open(const char *process_dir, const char *wanted)
{
    g_autofree char *fd_dir = g_build_filename(process_dir, "fd", NULL);
    g_autoptr(GDir) fds = g_dir_open(fd_dir, 0, NULL);
    for (const char *name; fds && (name = g_dir_read_name(fds));) {
        g_autofree char *link = g_build_filename(fd_dir, name, NULL),
                        *path = g_file_read_link(link, NULL);
        if (path && fnmatch(wanted, path, 0) == 0)
            return true;
    }
    return false;
}

// Another process that has the device open, or 0. Only root sees those of other users.
static pid_t user_of(const char *real_path)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        g_autofree char *dir = g_build_filename("/proc", name, NULL);
        pid_t pid = strtol(name, NULL, 10);
        // Whatever makes a pseudo-terminal may keep it open too, without reading it.
        if (pid && pid != getpid() && has_open(dir, real_path) &&
            !(is_pseudo_terminal(real_path) && has_open(dir, "/dev/*ptmx")))
            return pid;
    }
    return 0;
}

static bool refuse_busy(pid_t pid, GError **error)
{
    if (pid == getpid())
        return error_fail(error, "the port is named twice. Give each -t a port of its own");
    if (!pid)
        return error_fail(error, "another program holds the port. Find it with fuser as root, and "
                                 "close it");
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid), *name = NULL;
    g_file_get_contents(path, &name, NULL, NULL);
    return error_fail(error, "%s (process %d) holds the port. Close it first",
                      name ? g_strchomp(name) : "another program", pid);
}

static bool refuse_unopened(int cause, GError **error)
{
    if (cause == EBUSY)
        return refuse_busy(0, error);
    return error_fail(error, "%s. %s", g_strerror(cause),
                      cause == EACCES
                          ? "Join the group that owns the device, which is usually dialout"
                          : "Check the cable, and look for the device under /dev/serial");
}

static bool claim(int fd, const char *real_path, GError **error)
{
    if (!isatty(fd))
        return error_fail(error, NOT_A_PORT);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return refuse_busy(user_of(real_path), error);
    // A pseudo-terminal would stay barred to its own user if sonde were killed.
    if (!is_pseudo_terminal(real_path))
        ioctl(fd, TIOCEXCL);
    return true;
}

// Not this machine's own terminals, such as /dev/tty, /dev/console and /dev/tty1.
static bool is_port(const struct stat *status)
{
    unsigned kind = major(status->st_rdev), number = minor(status->st_rdev);
    g_autofree char *class = g_strdup_printf("/sys/dev/char/%u:%u/subsystem", kind, number),
                    *subsystem = g_file_read_link(class, NULL);
    return S_ISCHR(status->st_mode) && (!subsystem || g_str_has_suffix(subsystem, "/tty")) &&
           kind != TTYAUX_MAJOR && (kind != TTY_MAJOR || number >= FIRST_SERIAL_MINOR);
}

static bool write_lock(const char *lock_path)
{
    unlink(lock_path);
    int fd = open(lock_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return false;
    fchmod(fd, 0644);
    dprintf(fd, "%10d\n", getpid());
    close(fd);
    return true;
}

bool port_lock_open(const char *device, int *fd, char **lock_path, GError **error)
{
    // Opening a port moves its control lines, and opening another device may do anything.
    g_autofree char *real_path = realpath(device, NULL);
    struct stat status;
    if (!real_path || stat(real_path, &status) != 0)
        return refuse_unopened(errno, error);
    if (!is_port(&status))
        return error_fail(error, NOT_A_PORT);
    g_autofree char *path = lock_path_of(real_path);
    // One without a lock, such as cat, would still take every other byte.
    pid_t owner = owner_of(path) ?: user_of(real_path);
    if (owner)
        return refuse_busy(owner, error);

    int opened = open(real_path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (opened < 0)
        return refuse_unopened(errno, error);
    if (!claim(opened, real_path, error)) {
        close(opened);
        return false;
    }
    *fd = opened;
    *lock_path = write_lock(path) ? g_steal_pointer(&path) : NULL;
    return true;
}

void port_lock_close(int fd, char *lock_path)
{
    ioctl(fd, TIOCNXCL);
    close(fd);
    if (lock_path)
        unlink(lock_path);
    g_free(lock_path);
}
