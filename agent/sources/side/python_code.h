// Reads a CPython code object's name, file and lines. Nothing else of it is kept.
#pragma once

#include "agent/sources/side/reader.h"

// Where the interpreter's symbols are in one process.
struct python {
    unsigned minor; // of its version
    uintptr_t runtime_addr, code_type_addr, text_type_addr;
    uintptr_t code_addr, code_bytes; // of its machine code
};

struct python_place {
    uint32_t function, line;
    uintptr_t instruction_addr;
};

// `position` is the frame's f_lasti, or from Python 3.11 its prev_instr. False unless that is a
// living code object.
bool python_code_read(const struct side_reader *reader, const struct python *python,
                      uintptr_t code_addr, uintptr_t position, struct python_place *place);
