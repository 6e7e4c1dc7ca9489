#include "agent/os/system.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "proto/clock.h"

// fclose would first seek back to the unread part, for which /proc makes the whole file again.
void file_close(FILE *file)
{
    __fpurge(file);
    fclose(file);
}

bool system_read_field(const char *path, const char *key, char *text, size_t size)
{
    text[0] = '\0';
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[1024];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    file_close(file);
    if (found) {
        const char *value = line + strlen(key);
        value += key[0] ? strspn(value, " \t:=\"") : 0;
        snprintf(text, size, "%.*s", (int)strcspn(value, key[0] ? "\"\n" : "\n"), value);
    }
    return found;
}

long long system_read_number(const char *path, const char *key, long long fallback)
{
    char text[32];
    return system_read_field(path, key, text, sizeof text) ? strtoll(text, NULL, 10) : fallback;
}

uint64_t system_memory_bytes(void)
{
    struct sysinfo info;
    return sysinfo(&info) == 0 ? (uint64_t)info.totalram * info.mem_unit : 0;
}

uint64_t system_now_ns(void)
{
    static uint64_t shift_ns = UINT64_MAX;
    if (shift_ns == UINT64_MAX) {
        char text[64], *rest;
        system_read_field("/proc/self/timens_offsets", "monotonic", text, sizeof text);
        shift_ns = strtoll(text, &rest, 10) * NS_PER_S;
        shift_ns += strtoll(rest, NULL, 10);
    }
    return clock_now_ns() - shift_ns;
}

struct buffer system_list_cpus(const char *path)
{
    char text[1024];
    cpu_set_t allowed = {{1}};
    if (!system_read_field(path, "", text, sizeof text)) {
        sched_getaffinity(0, sizeof allowed, &allowed);
        snprintf(text, sizeof text, "0-%d", CPU_COUNT(&allowed) - 1);
    }
    struct buffer cpus = {0};
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        int first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (int cpu = first; cpu <= last; cpu++)
            buffer_append(&cpus, &cpu, sizeof cpu);
    }
    return cpus;
}

void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void fd_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void poll_set_add(struct poll_set *set, int fd, short events)
{
    if (fd >= 0)
        buffer_append(&set->fds, &(struct pollfd){fd, events, 0}, sizeof(struct pollfd));
}

void poll_set_wait(struct poll_set *set, int timeout_ms)
{
    poll(BUFFER_ITEMS(&set->fds, struct pollfd), BUFFER_COUNT(&set->fds, struct pollfd),
         timeout_ms);
}

bool poll_set_ready(const struct poll_set *set, int fd, short events)
{
    for (size_t i = 0; i < BUFFER_COUNT(&set->fds, struct pollfd); i++) {
        const struct pollfd *entry = &BUFFER_ITEMS(&set->fds, struct pollfd)[i];
        if (entry->fd == fd && entry->revents & (events | POLLHUP | POLLERR))
            return true;
    }
    return false;
}
