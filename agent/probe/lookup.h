// Finds the functions that the probe stands in front of. Not by dlsym, which allocates, and which
// a program for glibc before 2.34 may not have.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct definition {
    void *function;                 // NULL if nothing after the probe defines it
    uintptr_t start_addr, end_addr; // of its file
    bool is_bypassed;               // something before the probe defines it too
};

void lookup_init(void);

struct definition lookup_next(const char *name);

// The C library's, wherever the probe stands. NULL if there is none.
void *lookup_last(const char *name);

// Hides these of the probe's own functions from libraries that are loaded later. `protect` does as
// mprotect.
void lookup_withdraw(const char *const *names, size_t count,
                     bool (*protect)(const void *begin, const void *end, int rights));
