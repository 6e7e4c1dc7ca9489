// What an address means in the source.
#pragma once

#include <stdint.h>

// A function that an address lies in. The strings live as long as the binary.
struct source_frame {
    const char *name;      // demangled, qualified, without arguments; `func@0x...` if it has none
    const char *full_name; // with arguments where the language mangles them; otherwise `name`
    const char *decl_file; // where the function is defined, or NULL
    const char *file;      // the position within this function, or NULL
    uint32_t line;         // 0: unknown
    uint64_t start_addr;   // 0 for an inlined function
};

enum {
    BINARY_MAX_INLINE_DEPTH = 64
};
