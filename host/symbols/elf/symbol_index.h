// Names code without DWARF: symbol tables, PLT stubs, and unwind entries where there is no name.
#pragma once

#include "host/symbols/elf/eh_frame.h"
#include "host/symbols/elf/file_set.h"
#include "host/symbols/languages/demangle.h"

struct symbol_index;

// The arguments must outlive the index. Names live as long as `files` and `strings`.
struct symbol_index *symbol_index_new(const struct file_set *files, const struct eh_frame *unwound,
                                      GStringChunk *strings, bool is_runtime);
void symbol_index_free(struct symbol_index *index);

// The raw name of the symbol that covers `addr`, without its version, or NULL.
const char *symbol_index_raw_name(struct symbol_index *index, uint64_t addr);

// Names the function at `addr`, as `func@0x...` if nothing else does. Returns its start.
uint64_t symbol_index_describe(struct symbol_index *index, uint64_t addr,
                               struct function_name *name);

// Whether the code at `addr` has the names of several functions. They may be aliases, or functions
// with the same code of which the linker has kept one. symbol_index_describe gives them all.
bool symbol_index_has_several_names(struct symbol_index *index, uint64_t addr);

// Their raw names, in an array that the caller frees. Weak, reserved and obsolete names are likely
// aliases, which the other functions here leave out.
GPtrArray *symbol_index_all_names(const struct symbol_index *index, uint64_t addr,
                                  bool with_likely_aliases);

// Whether a `func@0x...` given so far may stand for functions that the whole file would tell apart.
bool symbol_index_may_have_merged(const struct symbol_index *index);

// What callers know a function as, given an internal alias: "malloc" for "__libc_malloc".
// NULL if `name` is no such alias.
const char *symbol_index_public_name(const struct symbol_index *index, const char *name);

// The address of a defined symbol of any type. Needs no index, and reads the whole table.
bool symbol_index_find_addr(const struct file_set *files, const char *name, uint64_t *addr);
