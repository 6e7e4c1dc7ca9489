// Lets the agent read a large file without waiting for the disk, while its rings fill.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Like pread, but fails with EAGAIN where that would wait. Other errors say that the kernel cannot
// tell.
ssize_t read_if_cached(int fd, void *bytes, size_t size, uint64_t offset);

// All zeros is a start.
struct read_ahead {
    unsigned waits; // in a row
};

// Has the kernel fetch what follows `offset`, and returns whether the next 64 KiB are there. If
// not, it first sleeps for a millisecond. Where the kernel cannot tell, they count as there.
bool read_ahead_is_ready(struct read_ahead *state, int fd, uint64_t offset);
