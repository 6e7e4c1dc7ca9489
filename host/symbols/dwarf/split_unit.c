#include "host/symbols/dwarf/split_unit.h"

#include <dwarf.h>

#include "host/symbols/dwarf/die_walk.h"
#include "host/symbols/elf/compressed.h"

enum part {
    PART_INFO,
    PART_ABBREV,
    PART_STR_OFFSETS,
    PART_RNGLISTS,
    PART_STR,
    PART_COUNT
};

static const struct {
    const char *name;
    unsigned column; // what a package's index calls it; 0: all units share it
} part_kinds[PART_COUNT] = {
    [PART_INFO] = {".debug_info.dwo", DW_SECT_INFO},
    [PART_ABBREV] = {".debug_abbrev.dwo", DW_SECT_ABBREV},
    [PART_STR_OFFSETS] = {".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS},
    [PART_RNGLISTS] = {".debug_rnglists.dwo", DW_SECT_RNGLISTS},
    [PART_STR] = {".debug_str.dwo", 0},
};

enum {
    NAMES_SECTION = 1,
    FIRST_PART_SECTION,
    SECTION_COUNT = FIRST_PART_SECTION + PART_COUNT,
    NAME_BYTES = 24,
};

// An ELF file with an empty section for each part.
struct view_image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[SECTION_COUNT][NAME_BYTES];
};

static struct cursor skipping(struct cursor in, uint64_t size)
{
    cursor_take(&in, size);
    return in;
}

static uint64_t element(struct cursor array, uint64_t index, unsigned size)
{
    cursor_take(&array, index * size);
    return cursor_uint(&array, size);
}

// The last section of that name: gcc puts type units into sections of their own, which come first.
static struct cursor read_named(const struct elf_file *file, const char *name)
{
    struct cursor bytes = {0};
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);)
        if (g_str_equal(section.name, name))
            bytes = elf_file_read_section(file, &section);
    return bytes;
}

// Returns a row of a package's index, counted from 1, or 0. See DWARF 5, section 7.3.5.3.
static uint64_t find_row(struct cursor ids, uint64_t slots, uint64_t id)
{
    struct cursor rows = skipping(ids, slots * 8);
    uint64_t slot = id, step = id >> 32 | 1;
    for (uint64_t tries = 0; tries < slots; tries++, slot += step) {
        uint64_t row = element(rows, slot & (slots - 1), 4);
        if (!row || element(ids, slot & (slots - 1), 8) == id)
            return row;
    }
    return 0;
}

static bool narrow_to_unit(struct cursor index, uint64_t id, struct cursor parts[PART_COUNT])
{
    cursor_take(&index, 4); // GNU's version 2 and version 5 agree in what is used here
    uint64_t columns = cursor_uint(&index, 4), rows = cursor_uint(&index, 4);
    uint64_t slots = cursor_uint(&index, 4), row = find_row(index, slots, id);
    if (!row || row > rows || columns > DW_SECT_RNGLISTS)
        return false;
    struct cursor table = skipping(index, slots * 12); // column names, offsets, then sizes
    for (uint64_t column = 0; column < columns; column++) {
        uint64_t kind = element(table, column, 4);
        uint64_t offset = element(table, row * columns + column, 4);
        uint64_t size = element(table, (rows + row) * columns + column, 4);
        for (int i = 0; i < PART_COUNT; i++) {
            if (!kind || part_kinds[i].column != kind)
                continue;
            cursor_take(&parts[i], offset);
            parts[i].left = parts[i].failed ? 0 : MIN(parts[i].left, size);
        }
    }
    return true;
}

static bool to_byte_order(void *headers, size_t size, Elf_Type type, unsigned order)
{
    Elf_Data data = {.d_buf = headers, .d_size = size, .d_type = type, .d_version = EV_CURRENT};
    return elf64_xlatetof(&data, &data, order);
}

// Its class does not matter, since a unit states the size of its addresses.
static bool fill_image(struct view_image *image, const GElf_Ehdr *model)
{
    image->header = (Elf64_Ehdr){.e_type = model->e_type,
                                 .e_machine = model->e_machine,
                                 .e_version = EV_CURRENT,
                                 .e_shoff = offsetof(struct view_image, sections),
                                 .e_ehsize = sizeof(Elf64_Ehdr),
                                 .e_shentsize = sizeof(Elf64_Shdr),
                                 .e_shnum = SECTION_COUNT,
                                 .e_shstrndx = NAMES_SECTION};
    memcpy(image->header.e_ident, model->e_ident, EI_NIDENT);
    image->header.e_ident[EI_CLASS] = ELFCLASS64;
    image->sections[NAMES_SECTION] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                  .sh_offset = offsetof(struct view_image, names),
                                                  .sh_size = sizeof image->names};
    for (size_t i = 0; i < PART_COUNT; i++) {
        g_strlcpy(image->names[FIRST_PART_SECTION + i], part_kinds[i].name, NAME_BYTES);
        image->sections[FIRST_PART_SECTION + i] =
            (Elf64_Shdr){.sh_name = (FIRST_PART_SECTION + i) * NAME_BYTES, .sh_type = SHT_PROGBITS};
    }
    unsigned order = model->e_ident[EI_DATA];
    return to_byte_order(&image->header, sizeof image->header, ELF_T_EHDR, order) &&
           to_byte_order(image->sections, sizeof image->sections, ELF_T_SHDR, order);
}

// An ELF file in memory, whose sections point into those of `unit->file`. It is read rather than
// built with elf_newscn, whose sections libdw 0.192 refuses.
static bool make_view(struct split_unit *unit, const struct cursor parts[PART_COUNT])
{
    unit->image = g_new0(struct view_image, 1);
    if (!fill_image(unit->image, &unit->file->header))
        return false;
    unit->view = elf_memory((char *)unit->image, sizeof *unit->image);
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!elf_section_replace(elf_getscn(unit->view, FIRST_PART_SECTION + i), parts[i].next,
                                 parts[i].left))
            return false;
    return true;
}

uint64_t split_unit_id(Dwarf_Die *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id ? id : die_number(unit, DW_AT_GNU_dwo_id);
}

static bool find_root(struct split_unit *unit, uint64_t id)
{
    for (Dwarf_CU *each = NULL;
         dwarf_get_units(unit->dwarf, each, &each, &unit->version, NULL, &unit->die, NULL) == 0;)
        if (unit->die.addr && split_unit_id(&unit->die) == id)
            return dwarf_cu_info(each, NULL, NULL, NULL, NULL, NULL, &unit->address_size,
                                 &unit->offset_size) == 0;
    return false;
}

static void join_skeleton(struct split_unit *unit, const struct elf_file *file, Dwarf_Die *skeleton)
{
    unsigned addr_base = unit->version >= 5 ? DW_AT_addr_base : DW_AT_GNU_addr_base;
    unit->addresses = skipping(read_named(file, ".debug_addr"), die_number(skeleton, addr_base));
    if (unit->version < 5)
        unit->range_lists = skipping(read_named(file, ".debug_ranges"),
                                     die_number(skeleton, DW_AT_GNU_ranges_base));
    Dwarf_Addr base_addr;
    unit->base_addr = dwarf_lowpc(skeleton, &base_addr) == 0 ? base_addr : 0;
}

struct split_unit *split_unit_new(struct elf_file *file, const struct elf_file *skeleton_file,
                                  Dwarf_Die *skeleton)
{
    if (!compressed_sections_fit(file) ||
        !compressed_unpack_sections(file, (struct section_cache){0}))
        return NULL;
    uint64_t id = split_unit_id(skeleton);
    struct cursor parts[PART_COUNT], index = read_named(file, ".debug_cu_index");
    for (int i = 0; i < PART_COUNT; i++)
        parts[i] = read_named(file, part_kinds[i].name);
    if (index.left && !narrow_to_unit(index, id, parts))
        return NULL;
    // libdw 0.188 does not check that a string ends within its section.
    if (parts[PART_STR].left && parts[PART_STR].next[parts[PART_STR].left - 1])
        return NULL;

    owned(split_unit) unit = g_new0(struct split_unit, 1);
    unit->file = elf_file_share(file);
    unit->entries = parts[PART_INFO];
    unit->range_lists = parts[PART_RNGLISTS];
    if (!make_view(unit, parts))
        return NULL;
    unit->dwarf = dwarf_begin_elf(unit->view, DWARF_C_READ, NULL);
    if (!unit->dwarf || !find_root(unit, id))
        return NULL;
    join_skeleton(unit, skeleton_file, skeleton);
    return g_steal_pointer(&unit);
}

void split_unit_free(struct split_unit *unit)
{
    if (!unit)
        return;
    dwarf_end(unit->dwarf);
    elf_end(unit->view);
    g_free(unit->image);
    elf_file_free(unit->file);
    g_free(unit);
}
