// Reads the entries of .symtab or .dynsym.
#pragma once

#include "host/symbols/elf/elf_file.h"

// Valid as long as the file. All zeros is an empty table.
struct symbol_table {
    Elf_Data *entries, *versions;
    struct cursor strings;
    bool has_mode_bit;
    int next;
};

struct table_symbol {
    const char *text;
    GElf_Sym entry;   // the value is an address, without the bit that marks Thumb or microMIPS code
    bool is_obsolete; // its version is hidden
};

// `type` is SHT_SYMTAB or SHT_DYNSYM. `file` may be NULL. The latter table is found even without
// section headers.
struct symbol_table symbol_table_open(const struct elf_file *file, unsigned type);

// Steps through the defined symbols.
bool symbol_table_next(struct symbol_table *table, struct table_symbol *symbol);
