// Turns a linker's name for a function into the programmer's.
#pragma once

#include <glib.h>
#include <stdbool.h>

struct function_name {
    const char *name;      // qualified, without arguments, return type or hash
    const char *full_name; // with the arguments, if the symbol has them
};

// Handles C++ and both Rust schemes, drops the suffixes of compiler clones and keeps "@plt".
// Always fills `result`, with strings interned in `strings`. Returns false if `symbol` is not
// mangled, or is malformed or too long for the demangler.
bool demangle(GStringChunk *strings, const char *symbol, struct function_name *result);

// The length of `symbol` without suffixes such as ".constprop.0.cold".
size_t demangle_length_without_clone(const char *symbol);
