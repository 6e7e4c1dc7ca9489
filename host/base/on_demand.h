// Calls into a shared library that is loaded at the first call. Most commands need no SSH, HTTP,
// SQL or disassembly, and loading those libraries takes longer than a small report does.
#pragma once

// Thread-safe. As the dynamic linker would, ends the program if the library is not installed.
void *on_demand_find(void *_Atomic *known, const char *library, const char *function);

// The address of a declared function. host/on_demand.cmake routes a library's calls through this.
#define ON_DEMAND(library, function)                                                               \
    ({                                                                                             \
        static void *_Atomic known_address;                                                        \
        (__typeof__(function) *)on_demand_find(&known_address, library, #function);                \
    })
