// Decodes a binary's instructions with Capstone, for the architecture that the binary is of.
#pragma once

#include "host/base/autoptr.h"
#include "host/symbols/binary.h"

struct disassembler;

// For the function at `start_addr`. Returns NULL if its instructions cannot be told apart.
struct disassembler *disassembler_new(struct binary *binary, uint64_t start_addr);
void disassembler_free(struct disassembler *disassembler);
DEFINE_OWNED(disassembler)

// Returns the instruction's text and sets its size, or returns NULL. The text is empty if Capstone
// lacks the architecture.
char *disassembler_read(struct disassembler *disassembler, uint64_t addr, size_t *size);

// Where the call before a return address goes. 0 unless the instruction itself says.
uint64_t disassembler_call_target(struct binary *binary, uint64_t return_addr);

// Where the call before a return address starts. 0 if the bytes allow no start, or several.
uint64_t disassembler_call_start(struct disassembler *disassembler, uint64_t return_addr);

// Whether the call before a return address goes straight to the function that holds `callee_addr`,
// and no other call of the same function does.
bool disassembler_is_only_call(struct binary *binary, uint64_t return_addr, uint64_t callee_addr);
