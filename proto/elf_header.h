// Reads an ELF file's header and program headers, of either class and byte order, without libelf.
#pragma once

#include "proto/cursor.h"

struct elf_header {
    int fd;        // the caller's; its position is not used
    uint64_t base; // where the ELF file begins in it. Offsets count from there.
    bool big_endian;
    unsigned word_size, segment_size, segment_count;
    uint64_t segments_offset;
    uint64_t sections_end; // the offset at which the section headers end
};

struct elf_segment {
    uint64_t offset, addr, size_bytes; // as far as the file holds it
    uint32_t type;
    bool is_code, is_aligned_to_8;
};

// False if no ELF file begins at `base`.
bool elf_header_read(struct elf_header *header, int fd, uint64_t base);

// False if the file ends before that program header does.
bool elf_header_read_segment(const struct elf_header *header, unsigned index,
                             struct elf_segment *segment);

// Gives as much as could be read into `bytes`.
struct cursor elf_header_read_at(const struct elf_header *header, uint64_t offset, void *bytes,
                                 size_t size);
