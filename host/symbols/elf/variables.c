#include "host/symbols/elf/variables.h"

#include "host/symbols/elf/symbol_table.h"
#include "host/symbols/languages/demangle.h"

struct variable {
    const char *symbol, *name; // the name is made on first use
    uint64_t addr;
};

struct variables {
    GStringChunk *strings;
    GArray *all;
    struct range_map places;
};

static void add_table(struct variables *variables, struct symbol_table table)
{
    for (struct table_symbol symbol; symbol_table_next(&table, &symbol);) {
        const GElf_Sym *entry = &symbol.entry;
        if (GELF_ST_TYPE(entry->st_info) != STT_OBJECT || !*symbol.text)
            continue;
        range_map_add(&variables->places, entry->st_value, entry->st_value + entry->st_size,
                      variables->all->len);
        g_array_append_vals(variables->all, &(struct variable){symbol.text, NULL, entry->st_value},
                            1);
    }
}

struct variables *variables_new(const struct file_set *files, GStringChunk *strings)
{
    struct variables *variables = g_new0(struct variables, 1);
    variables->strings = strings;
    variables->all = g_array_new(false, false, sizeof(struct variable));
    add_table(variables, symbol_table_open(files->symbols, SHT_SYMTAB));
    add_table(variables, symbol_table_open(files->code, SHT_DYNSYM));
    range_map_seal(&variables->places);
    return variables;
}

void variables_free(struct variables *variables)
{
    if (!variables)
        return;
    g_array_unref(variables->all);
    range_map_clear(&variables->places);
    g_free(variables);
}

// Compilers number a function's static variables, as in lock.0.
static const char *name_of(GStringChunk *strings, const char *symbol)
{
    g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@"));
    char *dot = strrchr(bare, '.');
    if (dot && dot > bare && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
    struct function_name name;
    demangle(strings, bare, &name);
    return name.name;
}

const char *variables_find(struct variables *variables, uint64_t addr, uint64_t *offset)
{
    const struct range *place = range_map_find(&variables->places, addr);
    if (!place)
        return NULL;
    struct variable *variable = &g_array_index(variables->all, struct variable, place->value);
    *offset = addr - variable->addr;
    return variable->name = variable->name ?: name_of(variables->strings, variable->symbol);
}
