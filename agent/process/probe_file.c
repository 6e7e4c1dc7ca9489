#include "agent/process/probe_file.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/system.h"
#include "agent/probe/shared.h"
#include "proto/cursor.h"
#include "proto/format.h"

// Zeros where the file has nothing. A negative offset is from its end.
static uint8_t *read_part(const char *path, off_t offset, size_t size)
{
    uint8_t *bytes = must_alloc(size + 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (pread(fd, bytes, size, offset < 0 ? lseek(fd, 0, SEEK_END) + offset : offset) < 0)
        bytes[0] = 0;
    fd_close(&fd);
    return bytes;
}

// Another run may be loading it, so it is replaced in one step, and only if it is not whole.
static void keep(const char *path, const uint8_t *bytes, size_t size)
{
    if (memcmp(read_part(path, 0, size), bytes, size) == 0)
        return;
    char draft[PATH_MAX + 64];
    snprintf(draft, sizeof draft, "%.*s.%d", PATH_MAX, path, getpid());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write(fd, bytes, size) != (ssize_t)size || rename(draft, path) != 0)
        unlink(draft);
    fd_close(&fd);
}

// Leaves "" if there is none. Nothing is freed, since an exec follows.
static void find(const char *agent, bool is_wide, char path[PATH_MAX])
{
    struct cursor trailer = cursor_over(read_part(agent, -PROBE_TRAILER_BYTES, PROBE_TRAILER_BYTES),
                                        PROBE_TRAILER_BYTES, false);
    size_t wide_bytes = cursor_uint(&trailer, 4), narrow_bytes = cursor_uint(&trailer, 4);
    size_t size = is_wide ? wide_bytes : narrow_bytes;
    bool is_appended = strcmp((const char *)trailer.next, PROBE_TRAILER_MAGIC) == 0;
    // After the agent's own hash, so that the two are pruned together.
    const char *kind = is_appended         ? strrchr(agent, '-') + 1
                       : !is_wide          ? arch.name_32
                       : sizeof(long) == 8 ? arch.name
                                           : "";
    snprintf(path, PATH_MAX, "%.*s/sonde-probe-%s%s.so", (int)(strrchr(agent, '/') - agent), agent,
             kind,
             !is_appended ? ""
             : is_wide    ? "-64"
                          : "-32");
    if (is_appended && size)
        keep(path,
             read_part(agent, -(off_t)(PROBE_TRAILER_BYTES + narrow_bytes + is_wide * wide_bytes),
                       size),
             size);
    if (access(path, R_OK) != 0)
        path[0] = '\0';
}

// The format ends with the list's separator.
static void prepend(const char *name, const char *format, const char *path)
{
    const char *others = getenv(name) ?: "";
    size_t size = PATH_MAX + strlen(others) + 64;
    char *list = must_alloc(size);
    int length = snprintf(list, size, format, path);
    memcpy(list + length - !*others, others, strlen(others) + 1);
    setenv(name, list, 1);
}

void probe_file_arrange(const Pb__Start *start, const char *setting, const char *program)
{
    char agent[PATH_MAX] = "", paths[2][PATH_MAX];
    if (start->python)
        setenv("PYTHONPERFSUPPORT", "1", 0);
    if (!setting || readlink("/proc/self/exe", agent, sizeof agent - 1) <= 0)
        return;
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        find(agent, is_wide, paths[is_wide]);
        if (start->annotations && paths[is_wide][0]) {
            setenv(is_wide ? "INTEL_LIBITTNOTIFY64" : "INTEL_LIBITTNOTIFY32", paths[is_wide], 1);
            setenv("INTEL_ITTNOTIFY_GROUPS", "all", 1);
        }
    }
    setenv(PROBE_VARIABLE, setting, 1);
    const uint8_t *head = read_part(program, 0, EI_NIDENT);
    const char *path = paths[head[0] == ELFMAG0 ? head[EI_CLASS] == ELFCLASS64 : sizeof(long) == 8];
    // The lists are split at these.
    if (!*path || path[strcspn(path, ": ")])
        return;
    if (start->java)
        setenv(JAVA_VARIABLE, "1", 1);
    else if (!(start->sources & AGENT_PRELOADS))
        return;
    prepend("LD_PRELOAD", "%s:", path);
    // Otherwise a program built with AddressSanitizer would refuse to start.
    prepend("ASAN_OPTIONS", "%s:", "verify_asan_link_order=0");
}
