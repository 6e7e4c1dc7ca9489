#include "host/symbols/dwarf/aranges.h"

enum {
    HEADER_BYTES = 12, // of the 32-bit format, the only one that is read
    VERSION = 2,
};

struct aranges {
    struct cursor section;
    GHashTable *lists; // a unit's offset -> that of its list plus 1, or 0 if it has several
};

struct aranges *aranges_new(const struct elf_file *file)
{
    struct aranges *aranges = g_new0(struct aranges, 1);
    aranges->lists = g_hash_table_new(NULL, NULL);
    struct elf_section section;
    if (!elf_file_find_section(file, ".debug_aranges", &section))
        return aranges;
    for (struct cursor in = aranges->section = elf_file_read_section(file, &section); in.left;) {
        size_t offset = in.next - aranges->section.next;
        uint64_t size = cursor_uint(&in, 4);
        struct cursor list = in;
        if (!cursor_take(&in, size) || size < HEADER_BYTES - 4 || cursor_uint(&list, 2) != VERSION)
            break;
        void *unit = GSIZE_TO_POINTER(cursor_uint(&list, 4));
        g_hash_table_insert(
            aranges->lists, unit,
            GSIZE_TO_POINTER(g_hash_table_contains(aranges->lists, unit) ? 0 : offset + 1));
    }
    return aranges;
}

void aranges_free(struct aranges *aranges)
{
    if (aranges)
        g_hash_table_unref(aranges->lists);
    g_free(aranges);
}

bool aranges_of_unit(const struct aranges *aranges, uint64_t unit_offset, GArray *ranges)
{
    size_t place =
        GPOINTER_TO_SIZE(g_hash_table_lookup(aranges->lists, GSIZE_TO_POINTER(unit_offset)));
    if (!place)
        return false;
    struct cursor in = aranges->section;
    cursor_take(&in, place - 1);
    uint64_t size = cursor_uint(&in, 4);
    in = cursor_over(in.next, size, in.big_endian);
    cursor_take(&in, 6); // the version and the unit
    unsigned word_size = cursor_uint(&in, 1), segment_size = cursor_uint(&in, 1);
    if ((word_size != 4 && word_size != 8) || segment_size)
        return false;
    cursor_take(&in, 4); // up to a multiple of two words
    // Not only up to the pair of zeros that ends it: discarded code may look the same.
    for (g_array_set_size(ranges, 0); in.left && !in.failed;) {
        uint64_t start = cursor_uint(&in, word_size);
        g_array_append_vals(ranges, &(struct range){start, start + cursor_uint(&in, word_size), 0},
                            1);
    }
    return !in.failed;
}
