// OpenSSH's pattern lists: * and ? are wildcards, case is ignored, and a match of a pattern that
// starts with ! vetoes all others.
#pragma once

#include <stdbool.h>

bool patterns_match(char *const *patterns, const char *text); // NULL-terminated
bool patterns_match_list(const char *comma_separated, const char *text);

// With wildcards only: case counts, and ! is not special.
bool patterns_match_one(const char *pattern, const char *text);
