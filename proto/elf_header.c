#include "proto/elf_header.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

struct cursor elf_header_read_at(const struct elf_header *header, uint64_t offset, void *bytes,
                                 size_t size)
{
    ssize_t got = pread(header->fd, bytes, size, (off_t)(header->base + offset));
    return cursor_over(bytes, got < 0 ? 0 : got, header->big_endian);
}

bool elf_header_read(struct elf_header *header, int fd, uint64_t base)
{
    *header = (struct elf_header){.fd = fd, .base = base};
    uint8_t bytes[sizeof(Elf64_Ehdr)];
    struct cursor in = elf_header_read_at(header, 0, bytes, sizeof bytes);
    if (!cursor_take(&in, EI_NIDENT) || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    header->big_endian = in.big_endian = bytes[EI_DATA] == ELFDATA2MSB;
    unsigned word = header->word_size = bytes[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    cursor_take(&in, 8 + word); // type, machine, version, entry
    header->segments_offset = cursor_uint(&in, word);
    header->sections_end = cursor_uint(&in, word);
    cursor_take(&in, 6); // flags, and its own size
    header->segment_size = cursor_uint(&in, 2);
    header->segment_count = cursor_uint(&in, 2);
    header->sections_end += cursor_uint(&in, 2) * cursor_uint(&in, 2);
    return true;
}

bool elf_header_read_segment(const struct elf_header *header, unsigned index,
                             struct elf_segment *segment)
{
    uint8_t bytes[sizeof(Elf64_Phdr)];
    struct cursor in =
        elf_header_read_at(header, header->segments_offset + (uint64_t)index * header->segment_size,
                           bytes, sizeof bytes);
    unsigned word = header->word_size;
    segment->type = cursor_uint(&in, 4);
    uint32_t flags = word == 8 ? cursor_uint(&in, 4) : 0;
    segment->offset = cursor_uint(&in, word);
    segment->addr = cursor_uint(&in, word);
    cursor_take(&in, word); // the physical address
    segment->size_bytes = cursor_uint(&in, word);
    cursor_take(&in, word); // the size in memory
    flags = word == 8 ? flags : cursor_uint(&in, 4);
    segment->is_code = segment->type == PT_LOAD && flags & PF_X;
    segment->is_aligned_to_8 = cursor_uint(&in, word) == 8;
    return !in.failed;
}
