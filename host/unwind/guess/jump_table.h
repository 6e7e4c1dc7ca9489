// Where to go on reading after a computed jump, such as that of a switch. The table itself is not
// read: each compiler has its own kind, and it lies outside the code.
#pragma once

#include "host/unwind/rules/arch.h"

// Both return an array of uint64_t: addresses at which the frame is the same as before the jump.

// The targets of the branches just before it. One of them usually leads to the default case.
GArray *jump_table_bypasses(const struct arch *arch, const struct code *code, uint64_t jump_addr);

// Those cases after it that are sure to belong to its function. This reads much more code.
GArray *jump_table_cases(const struct arch *arch, const struct code *code, uint64_t jump_addr);
