#include "agent/walk/file_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/read_ahead.h"
#include "proto/clock.h"

enum {
    AHEAD_BYTES = 128 << 10,
    REST_FACTOR = 16,
};

// A line lies within a page, so it comes whole or not at all. Where the kernel cannot say whether
// a read would wait, a slow one is followed by a rest. Linux 5.9 and 5.10 can give 0 for "not yet".
static bool fill(struct cached_file *file, uint64_t offset, void *line)
{
    ssize_t got = read_if_cached(file->fd, line, FILE_CACHE_LINE_BYTES, offset);
    uint64_t begin_ns = !got || (got < 0 && errno != EAGAIN) ? clock_now_ns() : 0;
    got = got ?: -1;
    if (begin_ns > file->cache->resume_ns) {
        got = pread(file->fd, line, FILE_CACHE_LINE_BYTES, offset);
        uint64_t taken_ns = clock_now_ns() - begin_ns;
        file->cache->resume_ns = taken_ns > NS_PER_MS ? begin_ns + REST_FACTOR * taken_ns : 0;
    }
    if (got < 0)
        posix_fadvise(file->fd, offset, AHEAD_BYTES, POSIX_FADV_WILLNEED);
    else
        memset((char *)line + got, 0, FILE_CACHE_LINE_BYTES - got);
    return got >= 0;
}

static const uint32_t *find_line(struct cached_file *file, uint64_t number)
{
    struct file_cache *cache = file->cache;
    uint64_t key = number << 24 | file->id;
    uint16_t *slot = &cache->buckets[(number + UINT64_C(2731) * file->id) % FILE_CACHE_BUCKETS];
    if (cache->keys[*slot] != key && !file->must_wait) {
        *slot = cache->used++ % FILE_CACHE_LINES;
        bool is_filled = fill(file, number * FILE_CACHE_LINE_BYTES, cache->lines[*slot]);
        cache->keys[*slot] = is_filled ? key : 0;
        file->must_wait = !is_filled;
    }
    return cache->lines[*slot];
}

uint32_t file_cache_word(struct cached_file *file, uint64_t offset)
{
    return find_line(file, offset / FILE_CACHE_LINE_BYTES)[offset % FILE_CACHE_LINE_BYTES / 4];
}

void file_cache_read(struct cached_file *file, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0, step; done < size; done += step, offset += step) {
        size_t at = offset % FILE_CACHE_LINE_BYTES;
        step = MIN(size - done, FILE_CACHE_LINE_BYTES - at);
        memcpy((char *)bytes + done,
               (const char *)find_line(file, offset / FILE_CACHE_LINE_BYTES) + at, step);
    }
}
