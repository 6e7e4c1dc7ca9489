// Tells ARM code from Thumb code. Samples have no status register, and the symbols that mark the
// two are the first to be stripped.
#pragma once

#include "host/unwind/rules/code.h"

// `addr` is the start of an instruction. Returns it, with bit 0 set if that is a Thumb one.
uint32_t arm_mode_infer(const struct code *code, uint32_t addr);
