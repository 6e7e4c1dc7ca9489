#include "agent/os/read_ahead.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    STEP_BYTES = 64 << 10,
    AHEAD_BYTES = 4 * STEP_BYTES,
    NO_WAIT = 8,     // RWF_NOWAIT, which musl lacks
    MAX_WAITS = 500, // after which the file is taken never to say yes, as one with a bad block
};

ssize_t read_if_cached(int fd, void *bytes, size_t size, uint64_t offset)
{
    return syscall(SYS_preadv2, fd, &(struct iovec){bytes, size}, 1, (long)offset,
                   (long)(offset >> 32), NO_WAIT);
}

bool read_ahead_is_ready(struct read_ahead *state, int fd, uint64_t offset)
{
    if (state->waits == MAX_WAITS)
        return true;
    posix_fadvise(fd, offset, AHEAD_BYTES, POSIX_FADV_WILLNEED);
    char byte;
    bool is_ready = read_if_cached(fd, &byte, 1, offset + STEP_BYTES - 1) >= 0 || errno != EAGAIN;
    state->waits = is_ready ? 0 : state->waits + 1;
    if (!is_ready)
        poll(NULL, 0, 1);
    return is_ready;
}
