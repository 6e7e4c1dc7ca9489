// Hides what looks like a secret in a command line, before that is stored or shown.
#pragma once

#include <stddef.h>

#define SECRETS_MASK "***"

// Returns the words with each secret replaced by SECRETS_MASK, and then NULL, in one block for
// free(). A word may itself be a command line, as after `sh -c`.
char **secrets_mask(char *const *words, size_t count);
