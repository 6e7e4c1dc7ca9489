#include "host/symbols/dwarf/die_walk.h"

#include <stdint.h>

enum {
    MAX_DEPTH = 256,
    MAX_REFERENCES = 16
};

void die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    Dwarf_Die path[MAX_DEPTH];
    path[0] = *root;
    uintptr_t last_visited = (uintptr_t)root->addr;
    int depth = dwarf_child(&path[0], &path[1]) == 0;
    while (depth > 0 && (uintptr_t)path[depth].addr > last_visited) {
        Dwarf_Die *die = &path[depth];
        last_visited = (uintptr_t)die->addr;
        if (visit(context, die, die - 1) && depth + 1 < MAX_DEPTH && dwarf_child(die, die + 1) == 0)
            depth++;
        else
            while (depth > 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
                depth--;
    }
}

Dwarf_Die die_follow(Dwarf_Die die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die next;
    for (int i = 0; i < MAX_REFERENCES; i++) {
        if (!dwarf_formref_die(dwarf_attr(&die, name, &attribute), &next))
            break;
        die = next;
    }
    return die;
}

Dwarf_Word die_number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}
