#include "agent/sources/perf/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool perf_ring_map(struct perf_ring *ring, int fd, size_t size_bytes)
{
    size_t page_bytes = getpagesize();
    // Writable, or the kernel would overwrite unread records.
    uint8_t *memory =
        mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    *ring = (struct perf_ring){
        .fd = fd, .control = (void *)memory, .data = memory + page_bytes, .size_bytes = size_bytes};
    return true;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, getpagesize() + ring->size_bytes);
    close(ring->fd);
    *ring = (struct perf_ring){0};
}

// A 32-bit kernel keeps the positions in longs, so only their low halves are meaningful there,
// and reading just that half cannot tear.
static uint32_t *low_half(__u64 *position)
{
    return (uint32_t *)position + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

void perf_ring_refresh(struct perf_ring *ring)
{
    // Not an atomic load, which ARMv5 lacks.
    uint32_t head = *(volatile uint32_t *)low_half(&ring->control->data_head);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    ring->head = ring->tail + (uint32_t)(head - ring->tail);
}

// Records are multiples of eight bytes, so an aligned word never wraps.
static void read_word(const struct perf_ring *ring, uint64_t offset, void *word)
{
    memcpy(word, ring->data + ((ring->tail + offset) & (ring->size_bytes - 1)), 8);
}

bool perf_ring_peek(struct perf_ring *ring, struct perf_event_header *header, uint64_t *time_ns)
{
    if (ring->tail == ring->head)
        return false;
    read_word(ring, 0, header);
    if (header->size < 32 || header->size % 8 || header->size > ring->head - ring->tail) {
        ring->damaged_bytes += ring->head - ring->tail;
        perf_ring_consume(ring, ring->head - ring->tail);
        return false;
    }
    // Our events ask for the thread, the time and their ID: first in a sample, last in the others.
    read_word(ring, header->type == PERF_RECORD_SAMPLE ? 16 : header->size - 16, time_ns);
    return true;
}

const uint8_t *perf_ring_record(const struct perf_ring *ring, size_t size, uint8_t *scratch)
{
    size_t start = ring->tail & (ring->size_bytes - 1), before_end = ring->size_bytes - start;
    if (size <= before_end)
        return ring->data + start;
    memcpy(scratch, ring->data + start, before_end);
    memcpy(scratch + before_end, ring->data, size - before_end);
    return scratch;
}

void perf_ring_consume(struct perf_ring *ring, size_t size)
{
    ring->tail += size;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *(volatile __u64 *)&ring->control->data_tail = ring->tail;
}
