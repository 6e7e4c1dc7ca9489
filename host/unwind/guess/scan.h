// Rules for code without CFI: PLT entries, _init and crtstuff, hand-written assembly, all of musl.
//
// Follows the instructions from the PC to a return, keeping SP, FP and the return address as
// symbols. What the function is about to do to get back to its caller is the rule. This needs no
// function boundaries and holds in prologues and epilogues too.
#pragma once

#include "host/unwind/rules/rule.h"

// `pc` is a return address if `is_return`. Returns false, leaving `rule` alone, when no return
// is in reach.
bool scan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                struct rule *rule);

// False if the function at `addr` is a library's that never returns, or has no way to a return.
bool scan_may_return(const struct arch *arch, const struct code *code, uint64_t addr);
