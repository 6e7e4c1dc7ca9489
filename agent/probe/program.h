// Looks at a program that the application is about to start.
#pragma once

#include <stdbool.h>

// Whether it, or the interpreter of a script, has another word size than the probe. With
// `is_searched`, a name without a slash is looked for in PATH.
bool program_is_foreign(const char *name, bool is_searched);
bool program_file_is_foreign(int fd);
