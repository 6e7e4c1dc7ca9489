#include "agent/probe/program.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/probe/system.h"

#ifdef SYS_fcntl64
#define WIDE_FCNTL SYS_fcntl64
#else
#define WIDE_FCNTL SYS_fcntl
#endif

enum {
    HEAD_BYTES = 256, // of a script, that the kernel reads
    MAX_PATH_BYTES = 1024,
    MAX_INTERPRETERS = 4,
    OWN_CLASS = sizeof(long) == 8 ? ELFCLASS64 : ELFCLASS32,
};

static bool has_met_lock;

// Only what may be run, since opening a device can start something.
static long open_program(const char *path)
{
    if (has_met_lock)
        return -1;
    return SYSTEM_CALL(faccessat, AT_FDCWD, path, X_OK)
               ?: SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// Closing any descriptor of a file drops the process's locks on it, so a locked one stays open,
// also in the new program. That is done once at most.
static void close_unless_locked(long fd)
{
    union {
        short type;
        uint64_t room[5]; // for any ABI's struct flock64
    } lock = {.room = {0}};
    lock.type = F_WRLCK;
    if (system_call(WIDE_FCNTL, fd, F_OFD_GETLK, (long)&lock, 0, 0, 0) == 0 &&
        lock.type != F_UNLCK) {
        has_met_lock = true;
        system_call(WIDE_FCNTL, fd, F_SETFD, 0, 0, 0, 0);
    } else {
        SYSTEM_CALL(close, fd);
    }
}

static bool is_foreign(long fd, unsigned interpreters);

static bool close_if_foreign(long fd, unsigned interpreters)
{
    if (fd < 0)
        return false;
    bool result = is_foreign(fd, interpreters);
    close_unless_locked(fd);
    return result;
}

// An offset of 0 is the same in every ABI.
static bool is_foreign(long fd, unsigned interpreters)
{
    char head[HEAD_BYTES];
    long size = SYSTEM_CALL(pread64, fd, head, sizeof head - 1);
    if (size <= EI_CLASS)
        return false;
    if (head[0] != '#' || head[1] != '!')
        return head[0] == ELFMAG0 && head[EI_CLASS] != OWN_CLASS;
    head[size] = '\0';
    char *path = head + 2, *end;
    while (*path == ' ' || *path == '\t')
        path++;
    for (end = path; (unsigned char)*end > ' ';)
        end++;
    *end = '\0';
    return interpreters < MAX_INTERPRETERS &&
           close_if_foreign(open_program(path), interpreters + 1);
}

static long open_in_path(const char *name, size_t name_bytes)
{
    char path[MAX_PATH_BYTES];
    for (const char *dir = system_variable("PATH=") ?: "/bin:/usr/bin";; dir++) {
        size_t length = 0;
        while (dir[length] && dir[length] != ':')
            length++;
        if (length + 1 + name_bytes <= sizeof path) {
            system_copy(path, dir, length);
            path[length] = '/';
            system_copy(path + length + (length > 0), name, name_bytes);
            long fd = open_program(path);
            if (fd >= 0)
                return fd;
        }
        if (!*(dir += length))
            return -1;
    }
}

bool program_is_foreign(const char *name, bool is_searched)
{
    size_t length = 0;
    for (; is_searched && name && name[length]; length++)
        is_searched = name[length] != '/';
    return close_if_foreign(
        is_searched && length ? open_in_path(name, length + 1) : open_program(name), 0);
}

bool program_file_is_foreign(int fd)
{
    return is_foreign(fd, 0);
}
