#include "agent/os/elf_layout.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/page.h"
#include "proto/buffer.h"
#include "proto/cursor.h"

enum {
    MAX_CODE_OFFSET = 32 << 20, // within a member
    MAX_TABLE_BYTES = 1 << 20,
};

static struct cursor read_at(int fd, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = pread(fd, bytes, size, offset);
    return cursor_over(bytes, MAX(got, 0), __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

bool elf_layout_read(int fd, uint64_t base, struct elf_layout *layout)
{
    struct elf_header header;
    elf_header_read(&header, fd, base);
    *layout =
        (struct elf_layout){header.word_size, .base = base, .size_bytes = header.sections_end};
    struct elf_segment segment;
    bool has_code = false;
    for (unsigned i = 0;
         i < MIN(header.segment_count, 4 * ELF_MAX_SEGMENTS) && layout->count < ELF_MAX_SEGMENTS &&
         elf_header_read_segment(&header, i, &segment);
         i++) {
        if (segment.type != PT_LOAD && segment.type != PT_DYNAMIC &&
            segment.type != PT_GNU_EH_FRAME)
            continue;
        layout->segments[layout->count++] = segment;
        layout->size_bytes = MAX(layout->size_bytes, segment.offset + segment.size_bytes);
        if (!segment.is_code)
            continue;
        if (!has_code)
            layout->code_bias = segment.addr - segment.offset;
        layout->has_one_bias = !has_code || (layout->has_one_bias &&
                                             layout->code_bias == segment.addr - segment.offset);
        has_code = true;
    }
    return layout->count;
}

bool elf_layout_find_member(int fd, uint64_t offset, struct elf_searched *searched, uint64_t *base)
{
    struct elf_layout layout;
    bool is_found = false;
    for (*base = offset; fd >= 0 && *base >= PAGE_BYTES && offset - *base < MAX_CODE_OFFSET;) {
        if (*base > searched->low && *base <= searched->high)
            *base = searched->low;
        else if ((is_found = elf_layout_read(fd, *base, &layout)))
            break;
        else
            *base -= PAGE_BYTES;
    }
    bool adjoins = *base <= searched->high && offset >= searched->low;
    *searched = adjoins
                    ? (struct elf_searched){MIN(*base, searched->low), MAX(offset, searched->high)}
                    : (struct elf_searched){*base, offset};
    return is_found && offset - *base < layout.size_bytes;
}

static const struct elf_segment *segment_at(const struct elf_layout *layout, uint64_t addr)
{
    const struct elf_segment *segment = layout->segments, *last = segment + layout->count - 1;
    while (segment < last && addr - segment->addr >= segment->size_bytes)
        segment++;
    return segment;
}

// The caller frees the bytes, which are followed by a NUL.
static struct cursor read_table(int fd, const struct elf_layout *layout, uint64_t addr)
{
    const struct elf_segment *segment = segment_at(layout, addr);
    size_t size = MIN(segment->addr + segment->size_bytes - addr, MAX_TABLE_BYTES);
    return read_at(fd, segment->offset + addr - segment->addr, must_alloc(size + 1), size);
}

static uint64_t dynamic_value(int fd, const struct elf_layout *layout, uint64_t tag)
{
    uint8_t bytes[1024];
    for (const struct elf_segment *at = layout->segments; at < layout->segments + layout->count;
         at++)
        for (struct cursor in =
                 read_at(fd, at->offset, bytes, at->type == PT_DYNAMIC ? sizeof bytes : 0);
             in.left && !in.failed;) {
            bool is_wanted = cursor_uint(&in, layout->word_size) == tag;
            uint64_t value = cursor_uint(&in, layout->word_size);
            if (is_wanted)
                return value;
        }
    return 0;
}

// By the filter in GNU's hash table, which spares reading the symbols of most files.
static bool may_export(int fd, const struct elf_layout *layout, const char *name)
{
    uint64_t addr = dynamic_value(fd, layout, DT_GNU_HASH);
    if (!addr)
        return dynamic_value(fd, layout, DT_SYMTAB);
    uint32_t hash = 5381, bits = 8 * layout->word_size;
    while (*name)
        hash = hash * 33 + (uint8_t)*name++;
    const struct elf_segment *segment = segment_at(layout, addr);
    uint64_t offset = segment->offset + addr - segment->addr;
    uint8_t bytes[16];
    struct cursor in = read_at(fd, offset + 8, bytes, 8);
    uint32_t count = cursor_uint(&in, 4), shift = cursor_uint(&in, 4) % 32;
    in = read_at(fd, offset + sizeof bytes + (uint64_t)(hash / bits & (count - 1)) * bits / 8,
                 bytes, 8);
    uint64_t word = cursor_uint(&in, layout->word_size);
    return word >> hash % bits & word >> (hash >> shift) % bits & 1;
}

// The table's length is written nowhere, so the search runs on until a name is impossible.
uint64_t elf_layout_find_symbol(int fd, const struct elf_layout *layout, const char *name)
{
    if (!may_export(fd, layout, name))
        return 0;
    struct cursor names = read_table(fd, layout, dynamic_value(fd, layout, DT_STRTAB));
    const struct cursor symbols = read_table(fd, layout, dynamic_value(fd, layout, DT_SYMTAB));
    bool is_wide = layout->word_size == 8;
    uint64_t found = 0;
    for (struct cursor in = symbols; !found && in.left;) {
        uint32_t offset = cursor_uint(&in, 4);
        cursor_take(&in, is_wide ? 4 : 0);
        uint64_t addr = cursor_uint(&in, layout->word_size);
        if (!cursor_take(&in, 8) || offset > names.left)
            break;
        found = strcmp((const char *)names.next + offset, name) == 0 ? addr : 0;
    }
    free((void *)names.next);
    free((void *)symbols.next);
    return found;
}
