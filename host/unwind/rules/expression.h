// Evaluates the DWARF expressions found in CFI, for which libdw has no public function.
#pragma once

#include "host/unwind/rules/state.h"

// Gives the value left on top; whether that is an address is the caller's business. Returns false
// when the expression needs something unknown, is malformed, or runs too long.
bool expression_evaluate(const Dwarf_Op *ops, size_t count, struct frame_state *state,
                         uint64_t *result);
