// The first step of the stack codec. An unwinder reads only return addresses and saved stack
// pointers, so only words that could be one leave the target.
#pragma once

#include <stdbool.h>

#include "proto/address_space.h"
#include "proto/snapshot.h"

struct scrub_rules {
    const struct address_space *code;
    uint64_t code_addr_mask; // clears pointer-authentication bits
    uint64_t kept_registers; // never scrubbed: PC, SP, vector length
    bool keep_all;
};

enum {
    SCRUB_MAX_WORDS = SNAPSHOT_MAX_STACK_BYTES / 4
};

// The kernel's copy of a thread's stack runs on into the environment, or into a large array that is
// mapped above it. This remembers, for one thread, that nothing worth keeping lay above a certain
// word. All zeros knows nothing.
struct scrub_ceiling {
    struct stack_word last;
    uint64_t end_addr; // of the copy in which that was seen
    unsigned uses_left;
};

// Takes a snapshot with its registers, `sp` and `word_size` set, and `size_bytes` of stack from
// `sp` in this machine's byte order. Forgets the useless registers, and fills `words` (room for
// SCRUB_MAX_WORDS), at which the snapshot then points. `ceiling` may be NULL.
void scrub_snapshot(const struct scrub_rules *rules, struct snapshot *snapshot, const void *stack,
                    size_t size_bytes, struct stack_word *words, struct scrub_ceiling *ceiling);
