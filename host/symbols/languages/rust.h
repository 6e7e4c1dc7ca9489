// Demangles Rust's symbols, leaving out their hashes.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Both append to `out`, and return false if `symbol` is not of their kind or is malformed. What
// they have appended by then means nothing.
bool rust_demangle_legacy(const char *symbol, GString *out); // _ZN...17h0123456789abcdefE
bool rust_demangle_v0(const char *symbol, GString *out);     // _R...
