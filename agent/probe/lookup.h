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

const char *lookup_own_path(void);

struct code_range {
    uintptr_t addr, size_bytes;
};

// The executable segments of the loaded files, as far as there is room. Returns their number.
size_t lookup_code_ranges(struct code_range *ranges, size_t room);

// Does as mprotect.
typedef bool lookup_protector(const void *begin, const void *end, int rights);

// Hides these of the probe's own functions from libraries that are loaded later.
void lookup_withdraw(const char *const *names, size_t count, lookup_protector *protect);

// Makes the symbol that defines `function` lead to the probe's wrapper of that name.
void lookup_redirect(const char *name, const void *function, lookup_protector *protect);
