// Names the functions that DWARF describes, so that every instance of one source function, inlined,
// cloned or out of line, gets the same strings.
#pragma once

#include "host/symbols/dwarf/source_paths.h"
#include "host/symbols/elf/symbol_index.h"

struct function {
    struct function_name name; // NULLs if DWARF has none
    const char *decl_file;     // or NULL
};

struct functions;

// The arguments must outlive the table.
struct functions *functions_new(struct symbol_index *symbols, struct source_paths *paths,
                                GStringChunk *strings);
void functions_free(struct functions *functions);

// Records where an out-of-line copy starts: its symbol may be the only mangled name there is.
void functions_note_copy(struct functions *functions, Dwarf_Die *subprogram, uint64_t start_addr);

// `instance` is a subprogram or an inlined subroutine. The result lives as long as the table.
const struct function *functions_find(struct functions *functions, Dwarf_Die *instance);
