// What the readers of side stacks share: a running thread's memory, and what one reading finds.
#pragma once

#include "agent/sources/side/frames.h"

enum {
    SIDE_MAX_DEPTH = 512
};

// One reading of a thread's Python frames.
struct side_reading {
    uint64_t time_ns;
    uint32_t frame; // the innermost; 0 if there was none
    // A part of the native stack that stays the same during this call to native code, and that
    // differs in one from elsewhere. Its size is 0 if none was found.
    uintptr_t addr;
    uint32_t size_bytes, hash;
    // The instruction that was running, and a number for its callers.
    uintptr_t instruction_addr;
    uint32_t callers;
};

struct side_reader {
    struct side_frames *frames;
    const struct thread *thread; // valid during a call only
    unsigned word_size;
    uint32_t round; // of readings
};

// Returns how many bytes there were. The rest is zeros.
size_t side_read(const struct side_reader *reader, uintptr_t addr, void *bytes, size_t size);
uintptr_t side_read_word(const struct side_reader *reader, uintptr_t addr);

// The word at a byte offset in something that was read.
uintptr_t side_word(const struct side_reader *reader, const void *bytes, size_t offset);
