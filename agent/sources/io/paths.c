#include "agent/sources/io/paths.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/system.h"

#define CUT "..."

// The first may have a copy of the second inside it. Both return what begins with the path.
static const char *const functions[] = {"getname", "getname_flags"};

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
    static const char *const events[IO_PATH_POINTS] = {
        "syscalls/sys_enter_openat", "syscalls/sys_enter_open", "syscalls/sys_enter_chdir"};
    bool has_any = false;
    for (size_t i = 0; i < IO_PATH_POINTS; i++)
        has_any |= find_point(paths, i, events_fd, events[i], "__filename_val");
    paths->are_probes = !has_any;
    for (size_t i = 0; i < sizeof functions / sizeof *functions && paths->are_probes; i++) {
        char event[64];
        command(events_fd, "r:sonde/%s %s path=+0(+0($retval)):string\n", functions[i]);
        snprintf(event, sizeof event, "sonde/%s", functions[i]);
        has_any |= find_point(paths, i, events_fd, event, "path");
    }
    return has_any;
}

void io_paths_release(const struct io_paths *paths)
{
    int events_fd = paths->are_probes ? tracefs_open() : -1;
    for (size_t i = 0; i < sizeof functions / sizeof *functions && events_fd >= 0; i++)
        command(events_fd, "-:sonde/%s\n", functions[i]);
    fd_close(&events_fd);
}

char *io_paths_read(const struct io_paths *paths, size_t point, const struct cursor *raw)
{
    struct trace_record hit = {0};
    tracefs_read_fields(&paths->fields[point], 1, raw, &hit);
    bool is_cut = hit.text_bytes >= strlen(CUT) &&
                  memcmp(hit.text + hit.text_bytes - strlen(CUT), CUT, strlen(CUT)) == 0;
    return hit.text_bytes && !is_cut
               ? memcpy(must_alloc(hit.text_bytes + 1), hit.text, hit.text_bytes)
               : NULL;
}
