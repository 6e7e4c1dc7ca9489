#include "agent/sources/perf/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/arch/arch.h"
#include "agent/os/system.h"

// Newer than some SDKs' headers, and the same on every architecture.
enum {
    CALL_FSOPEN = 430,
    CALL_FSCONFIG,
    CALL_FSMOUNT,
    CONFIGURE_CREATE = 6,
};

enum {
    PATH_BYTES = 256
};

int tracefs_open(void)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, fd = open("/sys/kernel/tracing/events", flags);
    fd = fd < 0 ? open("/sys/kernel/debug/tracing/events", flags) : fd;
    if (fd >= 0)
        return fd;
    // Boards seldom mount tracefs. A mount that is attached nowhere leaves nothing behind.
    int context_fd = syscall(arch.first_call + CALL_FSOPEN, "tracefs", 0);
    if (context_fd < 0)
        return -1;
    syscall(arch.first_call + CALL_FSCONFIG, context_fd, CONFIGURE_CREATE, NULL, NULL, 0);
    int mount_fd = syscall(arch.first_call + CALL_FSMOUNT, context_fd, 0, 0);
    fd = openat(mount_fd, "events", flags);
    fd_close(&mount_fd);
    fd_close(&context_fd);
    return fd;
}

static char *format_path(int fd, const char *event, char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "/proc/self/fd/%d/%s/format", fd, event);
    return path;
}

unsigned tracefs_id(int fd, const char *event)
{
    return system_read_number(format_path(fd, event, (char[PATH_BYTES]){0}), "ID", 0);
}

static unsigned number_after(const char *line, const char *key)
{
    const char *at = strstr(line, key);
    return at ? strtoul(at + strlen(key), NULL, 10) : 0;
}

// A line reads like "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;".
bool tracefs_find_field(int fd, const char *event, const char *name, struct tracefs_field *field)
{
    char line[PATH_BYTES];
    FILE *file = fopen(format_path(fd, event, line), "re");
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file)) {
        char *end = strchr(line, ';');
        if (!end || strncmp(line, "\tfield:", strlen("\tfield:")) != 0)
            continue;
        *end++ = '\0';
        bool is_array = strchr(line, '[');
        *field = (struct tracefs_field){number_after(end, "offset:"), number_after(end, "size:"),
                                        number_after(end, "signed:"), is_array,
                                        strstr(line, "__data_loc")};
        char *own = strrchr(line, ' ') ?: line;
        own[strcspn(own, "[")] = '\0';
        found = strcmp(own + 1, name) == 0 &&
                (is_array ? strstr(line, ":char ") || strstr(line, ":__data_loc char[]")
                          : field->size <= 8 && !field->is_located);
    }
    if (file)
        file_close(file);
    return found;
}

void tracefs_read_fields(const struct tracefs_field *fields, size_t count, const struct cursor *raw,
                         struct trace_record *hit)
{
    for (size_t i = 0; i < count; i++) {
        struct tracefs_field field = fields[i];
        struct cursor in = *raw;
        cursor_take(&in, field.offset);
        if (field.is_located) {
            uint32_t place = cursor_uint(&in, 4);
            field.size = place >> 16;
            in = *raw;
            cursor_take(&in, place & 0xffff);
        }
        uint64_t value = field.is_text ? 0 : cursor_uint(&in, field.size);
        uint64_t sign =
            field.is_signed && !field.is_text ? UINT64_C(1) << ((8 * field.size - 1) & 63) : 0;
        hit->values[hit->count++] = sign ? zigzag((value ^ sign) - sign) : value;
        if (field.is_text && (hit->text = (const char *)cursor_take(&in, field.size)))
            hit->text_bytes = strnlen(hit->text, field.size);
    }
}
