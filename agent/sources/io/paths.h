// The tracepoints that show the path which a call names. Since Linux 6.19 the calls' own do, but
// only for short paths and for programs of the kernel's own word size. The rest takes probes on the
// kernel's function that copies paths.
#pragma once

#include "agent/sources/perf/tracefs.h"

enum {
    IO_PATH_PROBES = 2, // they come first, and also fire in other calls
    IO_PATH_POINTS = 7,
};

struct io_paths {
    unsigned ids[IO_PATH_POINTS]; // 0 for one that is missing
    struct tracefs_field fields[IO_PATH_POINTS];
};

// `events_fd` is from tracefs_open. Returns whether there are probes.
bool io_paths_find(struct io_paths *paths, int events_fd);

// Removes the probes, once their events are closed and unless another agent uses them.
void io_paths_release(const struct io_paths *paths);

// Replaces `*path`, which is for free(), if the kernel has shown all of it.
void io_paths_read(const struct io_paths *paths, size_t point, const struct cursor *raw,
                   char **path);
