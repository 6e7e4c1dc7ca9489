#include "agent/walk/frame_table.h"

#include <elf.h>

enum {
    USUAL_HEAD = 0x3b031b01, // version 1, and then all in four bytes
    HEAD_BYTES = 12,
    MAX_ENTRY_BYTES = 16 << 10,
};

struct function {
    int32_t addr, entry_addr;
};

// Linkers keep .eh_frame in the segment of its header, and all code in one.
static void read_head(struct frame_table *table, struct cached_file *file,
                      const struct elf_layout *layout)
{
    uint64_t head_addr = 0;
    for (const struct elf_segment *at = layout->segments; at < layout->segments + layout->count;
         at++)
        if (at->type == PT_GNU_EH_FRAME) {
            table->head_offset = layout->base + at->offset;
            head_addr = at->addr;
        }
    bool is_usual = head_addr && layout->has_one_bias &&
                    file_cache_word(file, table->head_offset) == USUAL_HEAD;
    table->count = is_usual ? file_cache_word(file, table->head_offset + HEAD_BYTES - 4) : 0;
    table->code_bias = layout->code_bias - head_addr;
    table->is_read = !file->must_wait;
}

// The last one that begins at or below an address, or zeros.
static struct function find_function(const struct frame_table *table, struct cached_file *file,
                                     int64_t addr)
{
    uint64_t low = 0, offset = table->head_offset + HEAD_BYTES;
    for (uint64_t high = table->count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if ((int32_t)file_cache_word(file, offset + middle * sizeof(struct function)) <= addr)
            low = middle + 1;
        else
            high = middle;
    }
    offset += low * sizeof(struct function);
    return low ? (struct function){(int32_t)file_cache_word(file, offset - 8),
                                   (int32_t)file_cache_word(file, offset - 4)}
               : (struct function){0};
}

// From its ID on.
static struct cursor read_entry(struct cached_file *file, uint64_t offset, uint8_t *bytes)
{
    uint32_t size = file_cache_word(file, offset);
    size = size <= MAX_ENTRY_BYTES ? size : 0;
    file_cache_read(file, offset + sizeof size, bytes, size);
    return cursor_over(bytes, size, false);
}

struct frame_rule frame_table_find(struct frame_table *table, struct cached_file *file,
                                   const struct elf_layout *layout, uint64_t offset)
{
    if (!table->is_read)
        read_head(table, file, layout);
    int64_t addr = offset + table->code_bias;
    struct function function = find_function(table, file, addr);
    struct frame_rule rule = {.kind = FRAME_OTHER};
    if (function.entry_addr && addr == (int32_t)addr) {
        uint8_t bytes[MAX_ENTRY_BYTES], common_bytes[MAX_ENTRY_BYTES];
        uint64_t entry_offset = table->head_offset + function.entry_addr;
        struct cursor in = read_entry(file, entry_offset, bytes);
        uint64_t common_offset = entry_offset + 4 - cursor_uint(&in, 4);
        if (common_offset != table->common_offset) {
            table->common =
                cfi_read_common(table->frames, read_entry(file, common_offset, common_bytes));
            table->common_offset = file->must_wait ? 0 : common_offset;
        }
        rule = cfi_find_rule(&table->common, in, addr - function.addr);
    }
    return file->must_wait ? (struct frame_rule){0} : rule;
}
