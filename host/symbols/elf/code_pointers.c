#include "host/symbols/elf/code_pointers.h"

#include "host/base/memory_limit.h"
#include "host/symbols/elf/dynamic.h"

enum {
    TAG_PACKED_RELOCATIONS = 36, // DT_RELR, which older headers lack
    MAX_PARTS = 8,
};

struct reader {
    const struct elf_file *file;
    uint64_t max_fetched_bytes;
    struct range_map *pointers;
};

// Takes the last word of each record.
static bool read_records(const struct reader *reader, uint64_t addr, uint64_t size_bytes,
                         unsigned record_words)
{
    const struct elf_file *file = reader->file;
    uint64_t offset = 0, record_bytes = (uint64_t)record_words * file->word_size;
    size_bytes = MIN(size_bytes, elf_file_locate(file, addr, &offset));
    // While the map is sorted, it has its ranges three times over.
    if (sparse_file_lacking(file->sparse, offset, size_bytes) > reader->max_fetched_bytes ||
        !memory_limit_allows(size_bytes + size_bytes / record_bytes * 3 * sizeof(struct range)))
        return false;
    struct cursor in = elf_file_read_bytes(file, addr, size_bytes);
    bool is_read = in.left == size_bytes;
    while (in.left >= record_bytes) {
        cursor_take(&in, record_bytes - file->word_size);
        uint64_t value = cursor_uint(&in, file->word_size);
        if (range_map_find(&file->code, value))
            range_map_add(reader->pointers, value, value + 1, 0);
    }
    return is_read;
}

static bool read_writable_data(const struct reader *reader)
{
    GArray *segments = reader->file->segments;
    bool is_whole = true;
    for (size_t i = 0, count = 0; i < segments->len && count < MAX_PARTS; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        uint64_t skipped = -segment->p_vaddr % reader->file->word_size;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) || segment->p_filesz < skipped)
            continue;
        is_whole &=
            read_records(reader, segment->p_vaddr + skipped, segment->p_filesz - skipped, 1);
        count++;
    }
    return is_whole;
}

bool code_pointers_read(const struct elf_file *file, uint64_t max_fetched_bytes,
                        struct range_map *pointers)
{
    struct reader reader = {file, max_fetched_bytes, pointers};
    // A relocation of this kind holds the address itself. Otherwise it is in the data.
    uint64_t relocations_addr = dynamic_value(file, DT_RELA);
    bool is_whole = file->header.e_type == ET_DYN && relocations_addr &&
                            !dynamic_value(file, TAG_PACKED_RELOCATIONS)
                        ? read_records(&reader, relocations_addr, dynamic_value(file, DT_RELASZ), 3)
                        : read_writable_data(&reader);
    range_map_seal(pointers);
    return is_whole;
}
