// Why something failed, with the remedy, for the host to show.
#pragma once

#include <stdbool.h>

struct problem {
    char text[1024];
};

// Returns false, for `return problem_set(...)`.
__attribute__((format(printf, 2, 3))) bool problem_set(struct problem *problem, const char *format,
                                                       ...);
