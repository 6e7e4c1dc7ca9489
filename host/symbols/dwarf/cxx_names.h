// Spells the name of a C++ function from its DWARF entry, in the demangler's style. gcc gives no
// linkage name to static functions, lambdas and whatever is in or instantiated with an anonymous
// namespace, and one that is always inlined has no symbol either.
#pragma once

#include <elfutils/libdw.h>

#include "host/symbols/languages/demangle.h"

// Remembers which scope each entry is in, which libdw cannot tell.
struct cxx_names;

// Names are interned in `strings`.
struct cxx_names *cxx_names_new(GStringChunk *strings);
void cxx_names_free(struct cxx_names *names);

struct function_name cxx_names_compose(struct cxx_names *names, Dwarf_Die *function);

// The DW_AT_decl_file of the nearest class or function around `function`, or NULL. gcc gives a
// lambda none of its own.
Dwarf_Attribute *cxx_names_enclosing_file(struct cxx_names *names, Dwarf_Die *function,
                                          Dwarf_Attribute *result);
