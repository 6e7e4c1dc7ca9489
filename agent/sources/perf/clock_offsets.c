#include "agent/sources/perf/clock_offsets.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/os/system.h"
#include "agent/sources/perf/open.h"
#include "agent/sources/perf/ring.h"
#include "proto/clock.h"

// uClibc and OpenWrt keep it in a file of their own. The usual file has it as its last line.
char *clock_offsets_read_zone(char room[ZONE_BYTES])
{
    char *given = getenv("TZ");
    if (given && !strchr(":/", *given))
        return given;
    if (system_read_field("/etc/TZ", "", room, ZONE_BYTES))
        return room;
    int fd = open("/etc/localtime", O_RDONLY | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t kept = pread(fd, room, ZONE_BYTES, size > ZONE_BYTES ? size - ZONE_BYTES : 0);
    fd_close(&fd);
    char *line = room + (kept > 0 ? kept - 1 : 0);
    for (*line = '\0'; line > room && line[-1] != '\n';)
        line--;
    return line;
}

// No system call reads the log's clock, but an event that names no other stamps its records by it.
static bool read_log_offset(int64_t *offset_ns)
{
    struct perf_event_attr attr = perf_software_attr(PERF_COUNT_SW_DUMMY);
    attr.use_clockid = attr.clockid = attr.disabled = 0;
    attr.comm = 1;
    struct perf_ring ring;
    int fd = perf_open(&attr, 0, -1);
    if (fd < 0 || !perf_ring_map(&ring, fd, getpagesize()))
        return false;
    char name[TASK_NAME_BYTES];
    prctl(PR_GET_NAME, name);
    uint64_t now_ns = system_now_ns(), stamp_ns = 0;
    prctl(PR_SET_NAME, name);
    perf_ring_refresh(&ring);
    bool is_stamped = perf_ring_peek(&ring, &(struct perf_event_header){0}, &stamp_ns);
    perf_ring_unmap(&ring);
    *offset_ns = stamp_ns - now_ns;
    return is_stamped;
}

size_t clock_offsets_read(int64_t offsets_ns[CLOCK_OFFSETS], const char *sampler)
{
    offsets_ns[OFFSET_OF_WALL] = clock_read_ns(CLOCK_REALTIME) - system_now_ns();
    offsets_ns[OFFSET_OF_ZONE] = 0;
    return OFFSET_OF_LOG + (!strncmp(sampler, "perf", strlen("perf")) &&
                            read_log_offset(&offsets_ns[OFFSET_OF_LOG]));
}
