// Reads small pieces of files, and remembers the last megabyte. It does not map them, since someone
// may be about to truncate one. Nor does it wait for flash, which would leave the rings to fill.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FILE_CACHE_LINE_BYTES = 1024,
    FILE_CACHE_LINES = 1024,
    FILE_CACHE_BUCKETS = 8 * FILE_CACHE_LINES,
};

// All zeros is empty.
struct file_cache {
    uint64_t resume_ns; // after a read that could not be kept from waiting
    uint32_t used;
    uint16_t buckets[FILE_CACHE_BUCKETS];
    uint64_t keys[FILE_CACHE_LINES];
    uint32_t lines[FILE_CACHE_LINES][FILE_CACHE_LINE_BYTES / 4];
};

struct cached_file {
    struct file_cache *cache;
    uint32_t id; // not 0
    int fd;
    bool must_wait; // something was not in memory, and has been asked for
};

// What lies past the end reads as zeros. With `must_wait`, the result means nothing.
uint32_t file_cache_word(struct cached_file *file, uint64_t offset); // rounded down to 4 bytes
void file_cache_read(struct cached_file *file, uint64_t offset, void *bytes, size_t size);
