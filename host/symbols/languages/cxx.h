// Demangles C++ symbols, by the shared libstdc++.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Sets the name without parameters, and with them. Neither has the return type. Returns false if
// `symbol` is not mangled, is malformed, or stands for an unreasonably long text. Thread-safe.
bool cxx_demangle(const char *symbol, GString *name, GString *full_name);
