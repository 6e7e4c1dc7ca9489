#include "host/symbols/dwarf/definitions.h"

#include <dwarf.h>
#include <string.h>

#include "host/symbols/dwarf/die_walk.h"
#include "host/symbols/elf/symbol_table.h"

static bool add_definition(void *names, Dwarf_Die *die, Dwarf_Die *parent G_GNUC_UNUSED)
{
    static const unsigned kinds[] = {DW_AT_name, DW_AT_linkage_name, DW_AT_MIPS_linkage_name};
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_subprogram || dwarf_hasattr(die, DW_AT_declaration))
        return tag == DW_TAG_namespace || tag == DW_TAG_module;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        Dwarf_Attribute attribute;
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
        if (name)
            g_hash_table_add(names, (char *)name);
    }
    return false;
}

// GNU ld cannot fold. The others leave their names, unless .comment was stripped.
bool definitions_may_be_folded(const struct elf_file *file)
{
    struct elf_section section;
    if (elf_file_find_section(file, ".note.gnu.gold-version", &section) ||
        !elf_file_find_section(file, ".comment", &section))
        return true;
    struct cursor text = elf_file_read_section(file, &section);
    return !text.left || memmem(text.next, text.left, "Linker: ", strlen("Linker: ")) ||
           memmem(text.next, text.left, "mold ", strlen("mold "));
}

static int add_to_count(GHashTable *counts, const char *path, int change)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, basename(path))) + change;
    g_hash_table_insert(counts, (char *)basename(path), GINT_TO_POINTER(count));
    return count;
}

// The symbol table names each object's source. Takes from `unit_counts`, which is by file name.
static bool describes_all_objects(const struct elf_file *symbols, GHashTable *unit_counts)
{
    static const char *const start_files[] = {
        "crtstuff.c", "crtbegin.c",     "crtend.c", "crt1.c", "Scrt1.c",
        "crt1.o",     "Scrt1.o",        "crti.o",   "crtn.o", "abi-note.c",
        "elf-init.c", "static-reloc.c", NULL};
    bool has_any = false;
    struct symbol_table table = symbol_table_open(symbols, SHT_SYMTAB);
    for (struct table_symbol symbol; symbol_table_next(&table, &symbol);) {
        if (GELF_ST_TYPE(symbol.entry.st_info) != STT_FILE ||
            g_strv_contains(start_files, basename(symbol.text)))
            continue;
        if (add_to_count(unit_counts, symbol.text, -1) < 0)
            return false;
        has_any = true;
    }
    return has_any;
}

GHashTable *definitions_read(const struct file_set *files, Dwarf *dwarf, struct split_files *split)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) unit_counts = g_hash_table_new(g_str_hash, g_str_equal);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        if (!die.addr)
            continue;
        if (dwarf_hasattr(&die, DW_AT_dwo_name) || dwarf_hasattr(&die, DW_AT_GNU_dwo_name)) {
            const struct split_unit *loaded = split_files_load(split, &die);
            if (!loaded)
                return NULL;
            die = loaded->die;
        }
        add_to_count(unit_counts, dwarf_diename(&die) ?: "", 1);
        // The assembler writes an entry for each label, aliases included.
        if (die_number(&die, DW_AT_language) != DW_LANG_Mips_Assembler)
            die_walk(&die, add_definition, names);
    }
    return !definitions_may_be_folded(files->debug) ||
                   describes_all_objects(files->symbols, unit_counts)
               ? g_steal_pointer(&names)
               : NULL;
}
