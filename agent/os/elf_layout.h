// Where the parts of an ELF file lie, read from its program headers.
#pragma once

#include "proto/elf_header.h"

enum {
    ELF_MAX_SEGMENTS = 16
};

struct elf_layout {
    unsigned word_size, count;
    uint64_t base;       // where it begins in its file
    uint64_t size_bytes; // up to the end of its last segment or table; 0 if it is no ELF file
    uint64_t code_bias;  // the address of its first code segment, less the offset
    bool has_one_bias;   // it has code, and that holds for all of it
    struct elf_segment segments[ELF_MAX_SEGMENTS]; // PT_LOAD, PT_DYNAMIC and PT_GNU_EH_FRAME
};

// False unless an ELF file begins at `base`. Offsets count from there.
bool elf_layout_read(int fd, uint64_t base, struct elf_layout *layout);

// The pages of a file above `low` and up to `high`, at none of which an ELF file begins.
struct elf_searched {
    uint64_t low, high;
};

// Finds the ELF file, stored whole in an archive, that holds the bytes at `offset`. `searched` is
// kept with the file, and is all zeros at first.
bool elf_layout_find_member(int fd, uint64_t offset, struct elf_searched *searched, uint64_t *base);

// The file's own address of an exported symbol, or 0.
uint64_t elf_layout_find_symbol(int fd, const struct elf_layout *layout, const char *name);
