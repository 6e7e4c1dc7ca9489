// A parsed command line.
#pragma once

#include <stdint.h>

#include "host/base/autoptr.h"
#include "host/base/error.h"
#include "host/request/options.h"

struct arguments {
    int action;       // -1: none was given
    const char *name; // the word that goes with the action, or NULL
    bool wants_help;
    GPtrArray *values[OPTION_COUNT];
    GPtrArray *ignored; // VTune's harmless options, as struct foreign
    char **application; // NULL-terminated, and empty if there is none
    // What did not come from argv.
    GStringChunk *texts;
    char **own_application;
};

struct arguments *arguments_parse(char **argv, GError **error);
void arguments_free(struct arguments *arguments);
DEFINE_OWNED(arguments)

// A copy that lasts as long as they do.
char *arguments_keep(struct arguments *arguments, const char *text);

// Every value given, NULL-terminated.
char **arguments_all(const struct arguments *arguments, enum option_id option);

// The last value given, or NULL.
char *arguments_text(const struct arguments *arguments, enum option_id option);

bool arguments_flag(const struct arguments *arguments, enum option_id option, bool fallback);

// Each leaves its result as it is if the option was not given.
bool arguments_number(const struct arguments *arguments, enum option_id option, double least,
                      double most, double *number, GError **error);
bool arguments_count(const struct arguments *arguments, enum option_id option, size_t least,
                     size_t most, size_t *count, GError **error);
bool arguments_choice(const struct arguments *arguments, enum option_id option,
                      const char *const *choices, int *index, GError **error);

// Appends, as uint32_t, the numbers in every value, which reads like "3,5" or with ranges "2-8,10".
bool arguments_list(const struct arguments *arguments, enum option_id option, uint32_t least,
                    uint32_t most, bool has_ranges, GArray *numbers, GError **error);
