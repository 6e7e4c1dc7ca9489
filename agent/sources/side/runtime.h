// Finds out whether a process is a Go program or has a Python interpreter.
#pragma once

#include "agent/sources/side/python_code.h"

// Both may be false.
struct runtime {
    bool is_go, is_python;
    struct python python; // with the process's own addresses
};

// `known` remembers what each file is. It is empty at first, and the caller releases it.
struct runtime runtime_find(struct buffer *known, const struct files *files,
                            const struct address_space *code);
