#include "host/symbols/dwarf/functions.h"

#include <dwarf.h>
#include <string.h>

#include "host/symbols/dwarf/cxx_names.h"
#include "host/symbols/dwarf/die_walk.h"

struct functions {
    struct symbol_index *symbols;
    struct source_paths *paths;
    GStringChunk *strings;
    struct cxx_names *cxx_names;
    GHashTable *by_origin; // address of the abstract entry -> struct record
};

struct record {
    struct function function;
    uint64_t copy_addr; // 0: none known
    bool is_named;
};

struct functions *functions_new(struct symbol_index *symbols, struct source_paths *paths,
                                GStringChunk *strings)
{
    struct functions *functions = g_new(struct functions, 1);
    *functions = (struct functions){
        .symbols = symbols,
        .paths = paths,
        .strings = strings,
        .cxx_names = cxx_names_new(strings),
        .by_origin = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return functions;
}

void functions_free(struct functions *functions)
{
    if (!functions)
        return;
    g_hash_table_unref(functions->by_origin);
    cxx_names_free(functions->cxx_names);
    g_free(functions);
}

static struct record *record_of(struct functions *functions, const Dwarf_Die *origin)
{
    struct record *record = g_hash_table_lookup(functions->by_origin, origin->addr);
    if (!record) {
        record = g_new0(struct record, 1);
        g_hash_table_insert(functions->by_origin, origin->addr, record);
    }
    return record;
}

void functions_note_copy(struct functions *functions, Dwarf_Die *subprogram, uint64_t start_addr)
{
    Dwarf_Die origin = die_follow(*subprogram, DW_AT_abstract_origin);
    struct record *record = record_of(functions, &origin);
    if (!record->copy_addr)
        record->copy_addr = start_addr;
}

static const char *linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name ? name
                : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

static Dwarf_Word language_of(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? die_number(&unit, DW_AT_language) : 0;
}

// With LTO only the origin's unit knows the language; after dwz, only the instance's.
static bool is_cxx(Dwarf_Die *origin, Dwarf_Die *instance)
{
    enum {
        CXX_17 = 0x2a,
        CXX_20 = 0x2b,
        CXX_23 = 0x3a
    }; // newer than libdw 0.188
    Dwarf_Word language = language_of(origin);
    if (!language)
        language = language_of(instance);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == CXX_17 || language == CXX_20 || language == CXX_23;
}

// The symbol is another function's if the two had identical code and were folded.
static bool name_by_symbol(struct functions *functions, uint64_t addr, const char *source_name,
                           struct function_name *name)
{
    if (!addr || !symbol_index_raw_name(functions->symbols, addr))
        return false;
    g_autofree char *stem = g_strndup(source_name, strcspn(source_name, "<"));
    return symbol_index_describe(functions->symbols, addr, name) == addr &&
           !g_str_has_prefix(name->name, "_Z") && strstr(name->name, stem);
}

// An external C++ function without a linkage name is main or extern "C". The exceptions are the
// members and templates that gcc marks external although their types are local.
static bool has_c_linkage(Dwarf_Die *origin, const char *source_name)
{
    return dwarf_hasattr_integrate(origin, DW_AT_external) && !strchr(source_name, '<') &&
           !dwarf_hasattr_integrate(origin, DW_AT_object_pointer);
}

static struct function_name name_function(struct functions *functions, Dwarf_Die *origin,
                                          Dwarf_Die *instance, uint64_t copy_addr)
{
    struct function_name name;
    const char *linkage = linkage_name(origin), *source_name = dwarf_diename(origin);
    if (linkage && (demangle(functions->strings, linkage, &name) || !source_name))
        return name;
    if (!source_name || !*source_name)
        return (struct function_name){0};
    if (demangle(functions->strings, source_name, &name)) // gcc's "_Z4workv._omp_fn.0"
        return name;

    bool is_unreadable = linkage && g_str_has_prefix(linkage, "_Z");
    if ((!linkage || is_unreadable) && is_cxx(origin, instance)) {
        if (name_by_symbol(functions, copy_addr, source_name, &name))
            return name;
        if (is_unreadable || !has_c_linkage(origin, source_name))
            return cxx_names_compose(functions->cxx_names, origin);
    }
    const char *alias =
        symbol_index_public_name(functions->symbols, linkage ? linkage : source_name);
    demangle(functions->strings, alias ? alias : source_name, &name);
    return name;
}

static const char *find_decl_file(struct functions *functions, Dwarf_Die *origin,
                                  Dwarf_Die *instance)
{
    Dwarf_Attribute storage, *file = dwarf_attr_integrate(origin, DW_AT_decl_file, &storage);
    if (!file && is_cxx(origin, instance))
        file = cxx_names_enclosing_file(functions->cxx_names, origin, &storage);
    return source_paths_by_attribute(functions->paths, file);
}

const struct function *functions_find(struct functions *functions, Dwarf_Die *instance)
{
    Dwarf_Die origin = die_follow(*instance, DW_AT_abstract_origin);
    struct record *record = record_of(functions, &origin);
    if (!record->is_named) {
        record->is_named = true;
        record->function.name = name_function(functions, &origin, instance, record->copy_addr);
        record->function.decl_file = find_decl_file(functions, &origin, instance);
    }
    return &record->function;
}
