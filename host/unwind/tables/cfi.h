// Rules from DWARF call-frame information.
#pragma once

#include "host/unwind/rules/rule.h"

// Decodes the row for `addr`, and for no other address: libdw 0.188 reports too early a row start
// after DW_CFA_restore_state. Returns false, leaving `rule` alone, when `cfi` is NULL or has no
// usable row. The rule borrows its expressions from `cfi`.
bool cfi_decode(Dwarf_CFI *cfi, const struct arch *arch, uint64_t addr, struct rule *rule);

// libdw 0.188 refuses the CFI of a machine that it has no backend for. For MIPS this gives a copy
// of the file that claims another, to read .eh_frame from. Returns NULL when none is needed.
Elf *cfi_stand_in_new(Elf *elf);
void cfi_stand_in_free(Elf *stand_in);
