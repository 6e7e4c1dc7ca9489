// Rules for code without CFI that never returns: a main loop, the C library's start-up, a path to
// abort. Scanning ahead finds nothing there.
//
// Looks back for a prologue, and follows the instructions from it. A prologue counts only if they
// lead to the PC, so this needs no function boundaries either.
#pragma once

#include "host/unwind/rules/rule.h"

// `pc` is a return address if `is_return`. Returns false, leaving `rule` alone, when no prologue
// that saves the link register leads there.
bool backscan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                    struct rule *rule);
