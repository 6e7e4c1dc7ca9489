#include "host/symbols/elf/eh_frame.h"

#include <dwarf.h>
#include <string.h>

#include "host/symbols/elf/leb128.h"

enum {
    INDEX_HEADER_BYTES = 12,
    INDEX_ENTRY_BYTES = 8,
    MAX_EMPTY_FDES = 16,
};

struct eh_frame {
    const struct elf_file *file;
    struct cursor index; // the entries of .eh_frame_hdr, if FDEs are read one by one
    uint64_t index_addr;
    struct range_map functions; // otherwise all FDEs -> start
};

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

// `in` is past the FDE's distance to its CIE. Empty if it is malformed.
static struct range read_extent(const struct table *table, struct cursor *in, unsigned encoding)
{
    uint64_t start = read_pointer(table, in, encoding);
    uint64_t size_bytes = read_number(table, in, encoding);
    return in->failed || !start ? (struct range){0}
                                : (struct range){start, start + size_bytes, start};
}

static void read_functions(const struct elf_file *file, struct range_map *functions)
{
    struct table table = find_table(file);
    struct cursor rest = table.bytes;
    uint64_t cie_offset = UINT64_MAX; // of the last FDE, which most share
    unsigned encoding = DW_EH_PE_omit;
    for (struct cursor in; (in = take_entry(&rest)).left;) {
        uint64_t offset = in.next - table.bytes.next;
        uint64_t cie_distance = cursor_uint(&in, 4);
        if (!cie_distance)
            continue;
        if (offset - cie_distance != cie_offset)
            encoding = read_fde_encoding(&table, cie_offset = offset - cie_distance);
        struct range fde = read_extent(&table, &in, encoding);
        range_map_add(functions, fde.start, fde.end, fde.value);
    }
    range_map_seal(functions);
}

// Returns how many entries .eh_frame_hdr has, if it is in the one form that linkers write.
static uint64_t find_index(const struct elf_file *file, uint64_t *addr)
{
    static const uint8_t form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                   DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const GElf_Phdr *segment = elf_file_find_segment(file, PT_GNU_EH_FRAME);
    // For MIPS, libdw is given a copy of the file, which later parts would not reach.
    if (!segment || file->header.e_machine == EM_MIPS)
        return 0;
    // libdw overlooks an index whose section comes second, as gold's does.
    struct elf_section table, index;
    if (elf_file_find_section(file, ".eh_frame", &table) &&
        (!elf_file_find_section(file, ".eh_frame_hdr", &index) ||
         index.header.sh_addr != segment->p_vaddr ||
         elf_ndxscn(index.handle) > elf_ndxscn(table.handle)))
        return 0;
    struct cursor in = elf_file_read_bytes(file, *addr = segment->p_vaddr, INDEX_HEADER_BYTES);
    const uint8_t *start = cursor_take(&in, 8);
    uint64_t count = cursor_uint(&in, 4);
    return start && memcmp(start, form, sizeof form) == 0 &&
                   INDEX_HEADER_BYTES + count * INDEX_ENTRY_BYTES <= segment->p_filesz
               ? count
               : 0;
}

bool eh_frame_has_index(const struct elf_file *file)
{
    uint64_t addr;
    return find_index(file, &addr);
}

struct eh_frame *eh_frame_new(const struct elf_file *file)
{
    struct eh_frame *eh_frame = g_new0(struct eh_frame, 1);
    eh_frame->file = file;
    uint64_t count = file->sparse ? find_index(file, &eh_frame->index_addr) : 0;
    if (count)
        eh_frame->index = elf_file_read_bytes(file, eh_frame->index_addr + INDEX_HEADER_BYTES,
                                              count * INDEX_ENTRY_BYTES);
    else
        read_functions(file, &eh_frame->functions);
    return eh_frame;
}

void eh_frame_free(struct eh_frame *eh_frame)
{
    if (!eh_frame)
        return;
    range_map_clear(&eh_frame->functions);
    g_free(eh_frame);
}

// An entry of the index has the address of a function, and then that of its FDE.
static uint64_t indexed_addr(const struct eh_frame *eh_frame, uint64_t entry, bool of_fde)
{
    struct cursor in = eh_frame->index;
    cursor_take(&in, entry * INDEX_ENTRY_BYTES + 4 * of_fde);
    uint64_t addr = eh_frame->index_addr + (int32_t)cursor_uint(&in, 4);
    return eh_frame->file->word_size == 4 ? (uint32_t)addr : addr;
}

// A table of the one CIE or FDE at `addr`.
static struct table read_entry(const struct elf_file *file, uint64_t addr)
{
    struct cursor in = elf_file_read_bytes(file, addr, 12);
    uint64_t size = cursor_uint(&in, 4);
    size = size == UINT32_MAX ? 12 + cursor_uint(&in, 8) : 4 + size;
    return (struct table){elf_file_read_bytes(file, addr, size), addr, file->word_size};
}

static struct range read_fde(const struct elf_file *file, uint64_t addr)
{
    struct table fde = read_entry(file, addr);
    struct cursor rest = fde.bytes, in = take_entry(&rest);
    if (!in.left)
        return (struct range){0};
    uint64_t own_addr = addr + (in.next - fde.bytes.next);
    struct table cie = read_entry(file, own_addr - cursor_uint(&in, 4));
    return read_extent(&fde, &in, read_fde_encoding(&cie, 0));
}

static struct range find_by_index(const struct eh_frame *eh_frame, uint64_t addr)
{
    uint64_t count = eh_frame->index.left / INDEX_ENTRY_BYTES, low = 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (indexed_addr(eh_frame, middle, false) <= addr)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t next_addr = low < count ? indexed_addr(eh_frame, low, false) : UINT64_MAX;
    struct range fde = {0};
    // An FDE may be empty, which marks no boundary.
    for (uint64_t i = low; i && low - i < MAX_EMPTY_FDES && fde.start == fde.end; i--)
        fde = read_fde(eh_frame->file, indexed_addr(eh_frame, i - 1, true));
    return addr < fde.end ? (struct range){fde.start, MIN(fde.end, next_addr), fde.value}
                          : (struct range){fde.end, next_addr, 0};
}

struct range eh_frame_find(const struct eh_frame *eh_frame, uint64_t addr)
{
    if (eh_frame->index.left)
        return find_by_index(eh_frame, addr);
    const struct range *fde = range_map_find(&eh_frame->functions, addr);
    struct range found = range_map_bounds(&eh_frame->functions, addr);
    found.value = fde ? fde->value : 0;
    return found;
}
