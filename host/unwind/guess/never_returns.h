// Library functions that never return. Nothing but its name tells this of one in another file.
#pragma once

#include "host/unwind/rules/code.h"

// Whether `addr` is the PLT entry of one.
bool never_returns(const struct code *code, uint64_t addr);
