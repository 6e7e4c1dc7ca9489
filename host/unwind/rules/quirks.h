// What sets 32-bit ARM apart: two instruction sets, tables of its own, and no agreed frame record.
#pragma once

#include "host/unwind/rules/rule.h"

// What the rules of one binary are made from.
struct rule_source {
    struct binary *binary;
    struct code code;
    Dwarf_CFI *eh_frame; // or NULL
    Elf *stand_in;       // or NULL: see cfi_stand_in_new
};

struct arch_quirks {
    // The bit of a return address that names the instruction set, and is no part of the address.
    uint64_t mode_bit;
    // Leaf routines that the kernel lends to every process, in no mapping that it reports.
    uint64_t helpers_addr, helpers_bytes;
    // Takes the place of landmarks, CFI and scanning. A return address comes with its mode bit.
    void (*make_rule)(const struct rule_source *source, const struct arch *arch, uint64_t pc,
                      bool is_return, struct rule *rule);
};
