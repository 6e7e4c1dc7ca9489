#include "agent/record/jit_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/procfs.h"
#include "agent/os/system.h"
#include "proto/clock.h"

#define SEARCH_NS (200 * NS_PER_MS)
// At a time, so that the rings are not kept waiting.
#define READING_NS (10 * NS_PER_MS)
#define LAST_READING_NS NS_PER_S

enum {
    PIECE_BYTES = 2048,        // a longer name is cut
    STDIO_BUFFER_BYTES = 4096, // where a writer that does not flush stops within a line
    DUMP_MAGIC = 0x4a695444,
    DUMP_CODE_LOAD = 0,
    DUMP_CODE_MOVE = 1,
    DUMP_ARCH_TIMESTAMP = 1,
    TICKS_PER_S = 100,
    EARLY_SEARCHES = 10, // each after twice as long as the last
};

// Anyone can leave a file in /tmp, and so can an earlier process of the same number. It counts only
// if it is that user's, and was written since this process began.
static void open_file(struct code_file *file, uint32_t pid, const char *format, const char *name)
{
    char path[PATH_MAX + 32];
    struct stat status, owner;
    struct procfs_stat process;
    uint32_t tid = procfs_living_thread(pid);
    snprintf(path, sizeof path, format, tid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    snprintf(path, sizeof path, "/proc/%u", tid);
    if (fd > 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && stat(path, &owner) == 0 &&
        owner.st_uid == status.st_uid && procfs_read_stat(pid, pid, &process) &&
        clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) +
                process.start_ticks * (NS_PER_S / TICKS_PER_S) <
            (status.st_mtime + 2) * NS_PER_S)
        file->fd = fd;
    else
        fd_close(&fd);
}

union piece {
    char text[PIECE_BYTES + 1];
    struct {
        uint32_t magic, version, size_bytes, others[5];
        uint64_t flags;
    } header;
    struct {
        uint32_t kind, size_bytes;
        uint64_t time_ns, task, same_addr;
        uint64_t values[3]; // address, size and index; of a move, both addresses and the size
    } record;
};

// "START SIZE NAME", in hexadecimal.
static void read_line(struct jit_files *files, char *line, struct trace_record code,
                      struct batch *batch)
{
    char *rest;
    code.values[1] = strtoull(line, &rest, 16);
    code.values[2] = strtoull(rest, &rest, 16);
    code.text = rest + strspn(rest, " \t");
    code.text_bytes = strlen(code.text);
    if (code.values[2] && code.text != rest && code.text_bytes)
        jit_names_add(&files->names, &code, batch);
}

// These two take a piece that ends with NUL, and return how many bytes they have used. A last line
// without an end counts, but is read again in case it grows.
static size_t read_lines(struct jit_files *files, union piece *piece, size_t size,
                         struct trace_record code, struct batch *batch)
{
    struct code_file *map = &files->map;
    bool is_full = size == PIECE_BYTES, is_cut = (map->offset + size) % STDIO_BUFFER_BYTES == 0;
    size_t used = !map->offset && strncmp(piece->text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (used < size) {
        char *line = piece->text + used;
        size_t length = strcspn(line, "\r\n");
        bool is_open = used + length == size;
        if (is_open && (is_full ? used > 0 : is_cut))
            break;
        line[length] = '\0';
        if (!map->is_in_line && length != map->last_line_bytes)
            read_line(files, line, code, batch);
        if ((map->last_line_bytes = is_open && !is_full ? length : 0))
            break;
        map->is_in_line = is_open;
        used += length + !is_open;
    }
    return used;
}

// The code itself stays here.
static size_t read_record(struct jit_files *files, union piece *piece, size_t size,
                          struct trace_record code, struct batch *batch)
{
    size_t used = files->dump.offset ? piece->record.size_bytes : piece->header.size_bytes;
    if (size < 16 || used < 16 || size < MIN(used, PIECE_BYTES) ||
        (!files->dump.offset && piece->header.magic != DUMP_MAGIC))
        return 0;
    if (!files->dump.offset)
        files->has_own_clock = piece->header.flags & DUMP_ARCH_TIMESTAMP;
    if (!files->dump.offset || piece->record.kind > DUMP_CODE_MOVE || used < sizeof piece->record)
        return used;
    // Only on the monotonic clock can it be before the reading.
    if (!files->has_own_clock && piece->record.time_ns - 1 < code.time_ns + NS_PER_MS)
        code.time_ns = code.values[3] = piece->record.time_ns;
    const uint64_t *values = piece->record.values;
    char *name = piece->text + sizeof piece->record;
    if (piece->record.kind == DUMP_CODE_MOVE) {
        snprintf(name, PIECE_BYTES - sizeof piece->record, "%s",
                 jit_names_find(files->names, code.values[1] = *values++) ?: "");
        jit_names_add(&files->names, &code, batch);
    }
    code.values[1] = values[0];
    code.values[2] = values[1];
    code.text_bytes = strlen(code.text = name);
    if (code.values[2] && code.text_bytes)
        jit_names_add(&files->names, &code, batch);
    return used;
}

static void read_news(struct jit_files *files, struct trace_record code, uint64_t most_ns,
                      struct batch *batch)
{
    // A runtime that writes both says more in the dump.
    struct code_file *file = files->dump.fd ? &files->dump : &files->map;
    union piece piece;
    ssize_t got;
    for (size_t used = 1;
         used && file->fd && (got = pread(file->fd, &piece, PIECE_BYTES, file->offset)) > 0;) {
        piece.text[got] = '\0';
        used = (files->dump.fd ? read_record : read_lines)(files, &piece, got, code, batch);
        file->offset += used;
        if (system_now_ns() - code.time_ns > most_ns)
            return;
    }
    files->read_ns = code.time_ns;
}

// Python keeps it open and so does the agent, so it can lose its name at once.
static void remove_python_map(struct jit_files *files, const char *path)
{
    char text[64] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (read(fd, text, sizeof text - 1) > 0)
        files->removes_map = false;
    fd_close(&fd);
    if (strstr(text, " py::"))
        unlink(path);
}

void jit_files_follow(struct jit_files *files, uint32_t pid, bool is_last, struct batch *batch)
{
    if (!files->is_wanted)
        return;
    struct trace_record record = {
        TRACE_CODE, pid, system_now_ns(), 4, .values = {[3] = files->read_ns}, .text = ""};
    if (!files->map.fd && record.time_ns >= files->search_ns) {
        char own_pid[12];
        snprintf(own_pid, sizeof own_pid, "%u", procfs_status(pid, "NSpid") ?: pid);
        open_file(&files->map, pid, "/proc/%u/root/tmp/perf-%s.map", own_pid);
        // It is usually written just after the first code, and Python's callers depend on it.
        files->search_ns = record.time_ns + (SEARCH_NS >> (EARLY_SEARCHES - files->searches));
        files->searches += files->searches < EARLY_SEARCHES;
    }
    if (files->map.fd && files->removes_map) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%u/root/tmp/perf-%u.map", pid,
                 procfs_status(pid, "NSpid") ?: pid);
        remove_python_map(files, path);
    }
    read_news(files, record, is_last ? LAST_READING_NS : READING_NS, batch);
}

void jit_files_notice(struct jit_files *files, uint32_t pid, const char *path, struct batch *batch)
{
    // A runtime maps its dump as code, just so that profilers see it.
    if (path && !(strstr(path, "/jit-") && strstr(path, ".dump")))
        return;
    if (path && !files->dump.fd)
        open_file(&files->dump, pid, "/proc/%u/root%s", path);
    files->is_wanted = true;
    jit_files_follow(files, pid, false, batch);
}

void jit_files_close(struct jit_files *files, uint32_t pid)
{
    // It may have ended before its map was seen.
    if (files->removes_map && !procfs_is_alive(pid)) {
        char path[32];
        snprintf(path, sizeof path, "/tmp/perf-%u.map", pid);
        remove_python_map(files, path);
    }
    jit_names_free(files->names);
    if (files->map.fd)
        close(files->map.fd);
    if (files->dump.fd)
        close(files->dump.fd);
}
