#include "agent/sources/heap/blocks.h"

#include <stdlib.h>

#include "agent/os/system.h"

enum {
    FIRST_SLOTS = 1024,
    MEMORY_SHARE = 32, // the table takes at most this part of the machine's
};

struct block {
    uint64_t addr; // 0: the slot is free
    uint64_t size_bytes : 62, is_reported : 1, is_moving : 1;
};

static size_t home_of(const struct blocks *blocks, uint64_t addr)
{
    return (addr * 0x9e3779b97f4a7c15 >> 32) & (blocks->slot_count - 1);
}

// Its own, or the free one where it belongs.
static struct block *slot_of(const struct blocks *blocks, uint64_t addr)
{
    size_t at = home_of(blocks, addr);
    while (blocks->slots[at].addr && blocks->slots[at].addr != addr)
        at = (at + 1) & (blocks->slot_count - 1);
    return &blocks->slots[at];
}

static struct block *find(const struct blocks *blocks, uint64_t addr)
{
    struct block *block = blocks->count && addr ? slot_of(blocks, addr) : NULL;
    return block && block->addr ? block : NULL;
}

static bool grow(struct blocks *blocks)
{
    struct block *old = blocks->slots;
    size_t old_count = blocks->slot_count, count = 2 * old_count ?: FIRST_SLOTS;
    if (count * sizeof *old > system_memory_bytes() / MEMORY_SHARE)
        return false;
    blocks->slots = must_alloc((blocks->slot_count = count) * sizeof *old);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].addr)
            *slot_of(blocks, old[i].addr) = old[i];
    free(old);
    return true;
}

// Those that had to pass over the slot move up.
static void vacate(struct blocks *blocks, size_t hole)
{
    size_t mask = blocks->slot_count - 1;
    for (size_t at = (hole + 1) & mask; blocks->slots[at].addr; at = (at + 1) & mask)
        if (((at - home_of(blocks, blocks->slots[at].addr)) & mask) >= ((at - hole) & mask)) {
            blocks->slots[hole] = blocks->slots[at];
            hole = at;
        }
    blocks->slots[hole].addr = 0;
    blocks->count--;
}

// Where the peak lies among the records tells the host which blocks were live then.
static void report(struct blocks *blocks, struct trace_record *record, struct recorder *recorder)
{
    record->values[0] = blocks->number;
    record->values[2] |= blocks->has_peaked;
    blocks->has_peaked = 0;
    recorder_trace(recorder, record);
}

void blocks_remove(struct blocks *blocks, uint64_t addr, struct trace_record moment,
                   struct recorder *recorder)
{
    struct block *block = find(blocks, addr);
    if (!block)
        return;
    blocks->freed_bytes += block->size_bytes;
    if (block->is_reported)
        report(
            blocks,
            &(struct trace_record){TRACE_FREE, moment.tid, moment.time_ns, 3, .values = {0, addr}},
            recorder);
    vacate(blocks, block - blocks->slots);
}

bool blocks_add(struct blocks *blocks, const struct allocation *allocation,
                struct trace_record moment, struct recorder *recorder)
{
    if (4 * blocks->count >= 3 * blocks->slot_count && !grow(blocks))
        return false;
    *slot_of(blocks, allocation->addr) = (struct block){allocation->addr, allocation->size_bytes,
                                                        allocation->weight_bytes > 0, false};
    blocks->count++;
    blocks->allocations++;
    blocks->allocated_bytes += allocation->size_bytes;
    bool peaks = blocks->allocated_bytes - blocks->freed_bytes > blocks->peak_bytes;
    if (peaks) {
        blocks->peak_bytes = blocks->allocated_bytes - blocks->freed_bytes;
        blocks->has_peaked = HEAP_PEAKED_BEFORE;
    }
    if (allocation->weight_bytes)
        report(blocks,
               &(struct trace_record){TRACE_ALLOCATE, moment.tid, moment.time_ns, 6,
                                      .values = {0, allocation->addr, peaks ? HEAP_PEAKS_NOW : 0,
                                                 allocation->size_bytes, allocation->weight_bytes,
                                                 allocation->caller}},
               recorder);
    return true;
}

void blocks_set_moving(struct blocks *blocks, uint64_t addr, bool is_moving)
{
    struct block *block = find(blocks, addr);
    if (block)
        block->is_moving = is_moving;
}

bool blocks_is_moving(const struct blocks *blocks, uint64_t addr)
{
    const struct block *block = find(blocks, addr);
    return block && block->is_moving;
}

void blocks_tell_totals(const struct blocks *blocks, bool is_final, struct trace_record moment,
                        struct recorder *recorder)
{
    recorder_trace(
        recorder,
        &(struct trace_record){
            TRACE_TOTALS, moment.tid, moment.time_ns, 7,
            .values = {blocks->number, blocks->allocated_bytes, blocks->freed_bytes,
                       blocks->allocations, blocks->peak_bytes,
                       blocks->has_peaked | (is_final ? HEAP_IS_FINAL : 0), blocks->missed}});
}

void blocks_release(struct blocks *blocks)
{
    free(blocks->slots);
}
