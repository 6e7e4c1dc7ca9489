// Names the kernel addresses that samples hold, in the batch that holds them, so that the names
// outlast a crash. Doing this on the target costs a few kilobytes of link, where fetching
// /proc/kallsyms would cost megabytes.
#pragma once

#include "agent/record/batch.h"
#include "agent/record/symbol_store.h"

// All zeros knows no names.
struct kallsyms {
    struct symbol_store store;
    struct buffer addrs, symbols; // those that samples have held
    long long device_events;      // when the store was read
    bool is_cached;               // by an earlier run
    bool is_unsure;               // of an address that may belong to newer code
};

// Reads the kernel's names if the collection can need them. That takes seconds on a slow board, so
// it belongs before the start. Calls `pause` every few lines. That and `cache_dir` may be NULL.
void kallsyms_load(struct kallsyms *names, const Pb__Start *start, const char *cache_dir,
                   void (*pause)(void *context), void *context);
void kallsyms_release(struct kallsyms *names);

// The name of the function that holds an address, or "". It lasts until the next call.
const char *kallsyms_name(struct kallsyms *names, uint64_t addr);

// Adds that function to the batch, unless this segment already has it.
void kallsyms_mention(struct kallsyms *names, uint64_t addr, struct batch *batch);
void kallsyms_start_segment(struct kallsyms *names);

// At the end: names again what may lie in code that was loaded during the run.
void kallsyms_revise(struct kallsyms *names, struct batch *batch);

// The address of _stext, or 0 if it is hidden.
uint64_t kallsyms_text_addr(void);
