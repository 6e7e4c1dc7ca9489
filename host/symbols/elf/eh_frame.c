#include "host/symbols/elf/eh_frame.h"

#include <dwarf.h>
#include <string.h>

#include "host/symbols/elf/leb128.h"

// Bytes of the file together with the address that they are loaded at.
struct table {
    struct cursor bytes;
    uint64_t addr;
    unsigned word_size;
};

static uint64_t read_number(const struct table *table, struct cursor *in, unsigned encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_uint(in, table->word_size);
    case DW_EH_PE_uleb128:
        return cursor_varint(in);
    case DW_EH_PE_sleb128:
        return leb128_read_signed(in);
    case DW_EH_PE_udata2:
        return cursor_uint(in, 2);
    case DW_EH_PE_sdata2:
        return (int16_t)cursor_uint(in, 2);
    case DW_EH_PE_udata4:
        return cursor_uint(in, 4);
    case DW_EH_PE_sdata4:
        return (int32_t)cursor_uint(in, 4);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_uint(in, 8);
    default:
        in->failed = true;
        return 0;
    }
}

static uint64_t read_pointer(const struct table *table, struct cursor *in, unsigned encoding)
{
    uint64_t own_addr = table->addr + (in->next - table->bytes.next);
    uint64_t addr = read_number(table, in, encoding);
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        addr += own_addr;
    else if (encoding & 0xf0)
        in->failed = true;
    return table->word_size == 4 ? (uint32_t)addr : addr;
}

// Takes one CIE or FDE. Returns its contents after the length; none at the end of the table.
static struct cursor take_entry(struct cursor *in)
{
    uint64_t size = cursor_uint(in, 4);
    if (size == UINT32_MAX)
        size = cursor_uint(in, 8);
    const uint8_t *bytes = cursor_take(in, size);
    return cursor_over(bytes, bytes ? size : 0, in->big_endian);
}

// How the FDEs of the CIE at `offset` encode their addresses.
static unsigned read_fde_encoding(const struct table *table, uint64_t offset)
{
    enum {
        MAX_AUGMENTATION = 16
    };
    struct cursor rest = table->bytes;
    cursor_take(&rest, offset);
    struct cursor in = take_entry(&rest);
    uint64_t id = cursor_uint(&in, 4), version = cursor_uint(&in, 1);
    const char *letters = (const char *)in.next;
    size_t count = in.failed ? 0 : strnlen(letters, MIN(in.left, MAX_AUGMENTATION));
    if (!cursor_take(&in, count + 1) || id != 0)
        return DW_EH_PE_omit;
    if (letters[0] != 'z')
        return DW_EH_PE_absptr;
    cursor_varint(&in); // code alignment
    cursor_varint(&in); // data alignment
    if (version == 1)   // return address register
        cursor_take(&in, 1);
    else
        cursor_varint(&in);
    cursor_varint(&in); // size of the augmentation data
    for (size_t i = 1; i < count; i++) {
        if (letters[i] == 'R')
            return cursor_uint(&in, 1);
        if (letters[i] == 'L')
            cursor_take(&in, 1);
        else if (letters[i] == 'P')
            read_number(table, &in, cursor_uint(&in, 1));
    }
    return DW_EH_PE_absptr;
}

static struct table find_table(const struct elf_file *file)
{
    struct table table = {.word_size = file->word_size};
    struct elf_section section;
    if (elf_file_find_section(file, ".eh_frame", &section)) {
        table.bytes = elf_file_read_section(file, &section);
        table.addr = section.header.sh_addr;
        return table;
    }
    // sstrip, as used by OpenWrt, removes the section headers.
    const GElf_Phdr *segment = elf_file_find_segment(file, PT_GNU_EH_FRAME);
    if (!segment || file->is_debug_only)
        return table;
    struct table header = {elf_file_read_from(file, segment->p_vaddr), segment->p_vaddr,
                           table.word_size};
    struct cursor in = header.bytes;
    const uint8_t *encodings = cursor_take(&in, 4);
    table.addr = encodings ? read_pointer(&header, &in, encodings[1]) : 0;
    if (!in.failed)
        table.bytes = elf_file_read_from(file, table.addr);
    return table;
}

void eh_frame_read_functions(const struct elf_file *file, struct range_map *functions)
{
    struct table table = find_table(file);
    struct cursor rest = table.bytes;
    for (struct cursor in; (in = take_entry(&rest)).left;) {
        uint64_t offset = in.next - table.bytes.next;
        uint64_t cie_distance = cursor_uint(&in, 4);
        if (!cie_distance)
            continue;
        unsigned encoding = read_fde_encoding(&table, offset - cie_distance);
        uint64_t start = read_pointer(&table, &in, encoding);
        uint64_t size_bytes = read_number(&table, &in, encoding);
        if (!in.failed && start)
            range_map_add(functions, start, start + size_bytes, start);
    }
    range_map_seal(functions);
}
