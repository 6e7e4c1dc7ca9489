// The machine code of a binary, by the file's own virtual addresses.
#pragma once

#include "host/symbols/elf/sparse_file.h"
#include "proto/cursor.h"

#include <libelf.h>

enum {
    CODE_MAX_SEGMENTS = 8,
    CODE_SPARSE_BYTES = 32, // more than any instruction
};

// Borrows its bytes from the ELF handle.
struct code {
    struct code_segment {
        uint64_t addr, size_bytes;
        const uint8_t *bytes;
    } segments[CODE_MAX_SEGMENTS];
    unsigned segment_count;
    uint64_t entry_addr;
    bool is_program; // its entry point is known to be one; a library's is often the start of .text
    struct sparse_file *sparse; // if the handle is of its bytes; NULL at first
    struct binary *binary;      // which has the names of callees; NULL at first
};

// A malformed file gives less code, or none.
void code_init(struct code *code, Elf *elf);

// A little-endian cursor from `addr` to the end of its segment; empty when there is no code. In a
// sparse file it ends after CODE_SPARSE_BYTES, and is empty after a miss.
struct cursor code_at(const struct code *code, uint64_t addr);

// Whether there is code at `addr`. Fetches nothing.
bool code_exists(const struct code *code, uint64_t addr);

// `pattern` is bytes in hexadecimal, in memory order. `?` is any digit, and spaces are ignored.
bool code_matches(const struct code *code, uint64_t addr, const char *pattern);
