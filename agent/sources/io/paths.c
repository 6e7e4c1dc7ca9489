#include "agent/sources/io/paths.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/system.h"

#define CUT "..."

// The first may have a copy of the second inside it. Both return what begins with the path.
static const char *const functions[IO_PATH_PROBES] = {"getname", "getname_flags"};

// Without O_APPEND, all probes of the machine would be removed.
static void command(int events_fd, const char *format, const char *function)
{
    char line[128];
    int fd = openat(events_fd, "../kprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    (void)!write(fd, line, snprintf(line, sizeof line, format, function, function));
    fd_close(&fd);
}

static bool find_point(struct io_paths *paths, size_t point, int events_fd, const char *event,
                       const char *field)
{
    if (tracefs_find_field(events_fd, event, field, &paths->fields[point]))
        paths->ids[point] = tracefs_id(events_fd, event);
    return paths->ids[point];
}

bool io_paths_find(struct io_paths *paths, int events_fd)
{
    static const char *const calls[] = {"openat", "openat2", "open", "chdir", "creat"};
    char event[64];
    bool has_probes = false;
    for (size_t i = 0; i < IO_PATH_PROBES; i++) {
        command(events_fd, "r:sonde/%s %s path=+0(+0($retval)):string\n", functions[i]);
        snprintf(event, sizeof event, "sonde/%s", functions[i]);
        has_probes |= find_point(paths, i, events_fd, event, "path");
    }
    for (size_t i = IO_PATH_PROBES; i < IO_PATH_POINTS; i++) {
        snprintf(event, sizeof event, "syscalls/sys_enter_%s", calls[i - IO_PATH_PROBES]);
        if (!find_point(paths, i, events_fd, event, "__filename_val"))
            find_point(paths, i, events_fd, event, "__pathname_val");
    }
    return has_probes;
}

void io_paths_release(const struct io_paths *paths)
{
    int events_fd = tracefs_open();
    for (size_t i = 0; i < IO_PATH_PROBES; i++)
        if (paths->ids[i])
            command(events_fd, "-:sonde/%s\n", functions[i]);
    fd_close(&events_fd);
}

void io_paths_read(const struct io_paths *paths, size_t point, const struct cursor *raw,
                   char **path)
{
    struct trace_record hit = {0};
    tracefs_read_fields(&paths->fields[point], 1, raw, &hit);
    bool is_cut = hit.text_bytes >= strlen(CUT) &&
                  memcmp(hit.text + hit.text_bytes - strlen(CUT), CUT, strlen(CUT)) == 0;
    if (!hit.text_bytes || is_cut)
        return;
    free(*path);
    *path = memcpy(must_alloc(hit.text_bytes + 1), hit.text, hit.text_bytes);
}
