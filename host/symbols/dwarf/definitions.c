#include "host/symbols/dwarf/definitions.h"

#include <dwarf.h>

#include "host/symbols/dwarf/die_walk.h"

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

GHashTable *definitions_read(Dwarf *dwarf, struct split_files *split)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        // The assembler writes an entry for each label, aliases included.
        if (!die.addr || die_number(&die, DW_AT_language) == DW_LANG_Mips_Assembler)
            continue;
        if (dwarf_hasattr(&die, DW_AT_dwo_name) || dwarf_hasattr(&die, DW_AT_GNU_dwo_name)) {
            const struct split_unit *loaded = split_files_load(split, &die);
            if (!loaded)
                return NULL;
            die = loaded->die;
        }
        die_walk(&die, add_definition, names);
    }
    return g_steal_pointer(&names);
}
