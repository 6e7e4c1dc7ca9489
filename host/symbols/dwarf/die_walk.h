// Visits the tree below a DWARF entry.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

// Returns whether to visit the children of `die`. Both entries are valid during the call only.
typedef bool die_visitor(void *context, Dwarf_Die *die, Dwarf_Die *parent);

// Goes in file order and visits no entry twice, even if the sibling links are damaged.
void die_walk(Dwarf_Die *root, die_visitor *visit, void *context);

// Follows the reference in attribute `name` as far as it leads: from an inlined instance to its
// abstract origin, or from a definition to its declaration.
Dwarf_Die die_follow(Dwarf_Die die, unsigned name);

// An attribute of the entry itself, or 0.
Dwarf_Word die_number(Dwarf_Die *die, unsigned name);
