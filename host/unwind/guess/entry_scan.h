// Rules for x86-64 code without CFI that never returns, where scanning ahead finds nothing.
//
// Looks back for the function's entry, and follows the instructions from it to the PC. An x86
// prologue looks just like the pushing of arguments. But SP is aligned at every call, and so is one
// word off at an entry. Reading from a false entry, or past a call that never returns and into the
// next function, therefore meets a call with SP out of alignment.
//
// That is not enough on i386, where most calls have arguments on the stack.
#pragma once

#include "host/unwind/rules/rule.h"

// `pc` is a return address if `is_return`. Returns false, leaving `rule` alone, when in doubt.
bool entry_scan_infer(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                      struct rule *rule);

// Whether the calls and returns that follow show that a function can begin at `addr`.
bool entry_scan_is_entry(const struct arch *arch, const struct code *code, uint64_t addr);
