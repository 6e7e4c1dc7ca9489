// One of the kernel's perf ring buffers.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct perf_ring {
    int fd; // of the event that owns the ring
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size_bytes;
    uint64_t head, tail;
    size_t damaged_bytes; // that were skipped; for the reader to count and clear
};

// Maps `size_bytes`, a power of two of at least a page, and takes over `fd` even on failure, which
// leaves errno.
bool perf_ring_map(struct perf_ring *ring, int fd, size_t size_bytes);
void perf_ring_unmap(struct perf_ring *ring);

// Makes the records written so far visible.
void perf_ring_refresh(struct perf_ring *ring);

// Gives the next record's header and time. Fails if there is none. After a malformed header the
// records' bounds are unknown, so all that is in the ring is skipped.
bool perf_ring_peek(struct perf_ring *ring, struct perf_event_header *header, uint64_t *time_ns);

// The next record, in the ring or, if it wraps, copied to `scratch` (64 KiB).
const uint8_t *perf_ring_record(const struct perf_ring *ring, size_t size, uint8_t *scratch);

// Gives the next record's room back to the kernel.
void perf_ring_consume(struct perf_ring *ring, size_t size);
