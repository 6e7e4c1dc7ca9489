// Pairs the entries and returns of a thread's calls to its allocator, and chooses the blocks whose
// stacks are sent.
#pragma once

#include "agent/sources/heap/blocks.h"
#include "agent/sources/heap/uprobes.h"
#include "agent/sources/perf/record.h"

enum {
    HEAP_SITES = 4096
};

// A calling address, at one depth of the stack and with one class of sizes. Its sampling interval
// is a fixed share of what it has allocated, so a small leak is seen as sharply as heavy churn
// beside it.
struct heap_site {
    uint32_t key;
    uint64_t total_bytes, unsampled_bytes, due_bytes;
};

// What all threads share. All zeros at first, but for the first two.
struct heap_calls {
    struct recorder *recorder;
    uint64_t exact_bytes; // a block of this size always has its stack sent
    uint64_t hit_ns;      // what a probe on an entry costs; 0 until that is known
    uint32_t random;
    struct heap_site sites[HEAP_SITES];
};

// One thread's call that has not returned yet. All zeros is none.
struct heap_call {
    struct uprobe_hit entry;
    uint64_t entry_ns;
    uint64_t inner_block,
        stored_block;     // that a call within it has returned, and that it has stored
    unsigned inner_calls; // which count as missed if it never returns
    bool is_open, has_record, has_stack; // each entry is written to two rings
    struct allocation allocation;
    struct sample sample;
    struct buffer stack;
};

// Takes a hit, from the ring with stacks or from the other. Fails if `blocks` is full.
bool heap_call_take(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                    const struct uprobe_hit *hit, const struct ring_record *record, bool has_stack);

// For a thread that is followed no further. A call that has long been open counts as missed.
void heap_call_end(struct heap_calls *calls, struct heap_call *call, struct blocks *blocks,
                   struct trace_record moment);
