// An open file, and how it gets its name.
//
// Records are read some time after the calls that they tell of. By then /proc may show another file
// under the same descriptor. So a name from /proc counts only once the records up to its reading
// have been seen, with no end of that descriptor among them. A file that was closed too soon for
// that is named by the path that it was opened with, where the kernel shows that.
#pragma once

#include <stdbool.h>

#include "proto/buffer.h"
#include "proto/trace_kind.h"

struct io_file {
    unsigned references;
    char *name;             // or NULL
    char *path;             // that it was opened with, made absolute, or NULL
    enum io_file_kind kind; // unless its name tells
    uint32_t device;        // as the kernel's tracepoints number it, or 0
    bool is_synced;         // opened with O_SYNC or O_DSYNC
    // Where /proc shows it, if the first is not 0. The second may be AT_FDCWD.
    uint32_t pid;
    int fd;
    uint64_t asked_ns;    // when /proc was asked for it, or 0
    int asked_flags;      // of the descriptor, or -1
    uint64_t ahead_bytes; // that a device has given and no read has taken yet
    uint32_t ahead_device;
    bool is_fifo;
    bool lacks_address; // it is a socket, and its name is still that of /proc
    struct buffer sums; // see sums.h
};

// With one reference. It copies `name`, which may be NULL.
struct io_file *io_file_new(const char *name, enum io_file_kind kind);

// Both accept NULL.
struct io_file *io_file_ref(struct io_file *file);
void io_file_unref(struct io_file *file);

// For one that was opened at a time. `dir` may be NULL.
void io_file_set_path(struct io_file *file, const struct io_file *dir, const char *path,
                      uint64_t time_ns);

// Says that a descriptor stands for it, or that it has ceased to.
void io_file_meet(struct io_file *file, uint32_t pid, int fd);
void io_file_leave(struct io_file *file, uint32_t pid, int fd, uint64_t time_ns);

// Asks /proc, unless that is needless or has been done.
void io_file_ask(struct io_file *file);

// The last directory whose real path was looked for. All zeros is none.
struct io_dir_cache {
    char *given, *real;
    uint32_t device;
};

void io_dir_cache_release(struct io_dir_cache *cache);

// Names it by its path, if it has no name. With a `cache`, the links in that path are followed.
void io_file_fall_back(struct io_file *file, struct io_dir_cache *cache);

enum io_file_kind io_file_kind(const struct io_file *file);
bool io_file_is_synced(const struct io_file *file);

// Replaces a socket's number with its addresses. That is slow where there are many sockets.
void io_file_find_address(struct io_file *file);
