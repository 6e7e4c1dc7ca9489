// The blocks that one process has allocated since the attach, with exact totals.
#pragma once

#include "agent/record/recorder.h"

// All zeros but `number` is empty.
struct blocks {
    uint32_t number; // which tells heaps apart, as a probe's does
    struct block *slots;
    size_t slot_count, count;
    uint64_t allocated_bytes, freed_bytes, allocations, peak_bytes;
    uint64_t missed;     // allocations that were not seen whole
    unsigned has_peaked; // HEAP_PEAKED_BEFORE, or 0
};

struct allocation {
    uint64_t addr, size_bytes, caller;
    uint64_t weight_bytes; // that it stands for; 0 if the host is not to hear of it
};

// `moment` gives the thread and the time of any record. Fails if there is no memory to spare.
bool blocks_add(struct blocks *blocks, const struct allocation *allocation,
                struct trace_record moment, struct recorder *recorder);
// Ignores a block from before the attach.
void blocks_remove(struct blocks *blocks, uint64_t addr, struct trace_record moment,
                   struct recorder *recorder);

// Marks a block that realloc has been given, or takes the mark off. A new block at the same address
// has none.
void blocks_set_moving(struct blocks *blocks, uint64_t addr, bool is_moving);
bool blocks_is_moving(const struct blocks *blocks, uint64_t addr);

void blocks_tell_totals(const struct blocks *blocks, bool is_final, struct trace_record moment,
                        struct recorder *recorder);
void blocks_release(struct blocks *blocks);
