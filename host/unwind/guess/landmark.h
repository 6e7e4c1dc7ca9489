// Rules for code that is recognised by its instructions: entry points, thread starts and signal
// trampolines. They take precedence over CFI.
#pragma once

#include "host/unwind/rules/rule.h"

// `pc` is a return address if `is_return`. Returns false, leaving `rule` alone, when it is nothing
// special.
bool landmark_find(const struct arch *arch, const struct code *code, uint64_t pc, bool is_return,
                   struct rule *rule);

// The rule for a frame whose SP points at the kernel's signal frame.
void landmark_make_signal_rule(const struct arch *arch, struct rule *rule);

// Whether the instruction that ends at `addr` can be a call.
bool landmark_follows_call(const struct arch *arch, const struct code *code, uint64_t addr);

// Whether a function of this name is outermost although nothing in its code says so.
bool landmark_is_root_name(const char *symbol);
