// All that the host knows of an architecture. Each is described in a folder of host/arch, and
// listed in host/arch/list.c. The descriptors are static.
#pragma once

#include "proto/cursor.h"
#include "proto/packed.h"

struct arch;
struct range_map;

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

// A stub of the procedure linkage table.
struct stub {
    uint64_t addr, got_addr; // given
    uint64_t slot_addr;      // of the GOT slot that it jumps through
    uint64_t size_bytes;
};

struct plt_arch {
    unsigned alignment;                      // of a stub
    unsigned jump_slot, glob_dat, irelative; // relocation types
    bool is_code_like_data;                  // in byte order; otherwise code is little-endian
    bool (*decode)(struct cursor code, struct stub *stub);
};

// Registers by perf's numbers.
struct perf_registers {
    uint8_t sp, pc;
    uint64_t kept;         // never scrubbed
    uint64_t telling_mask; // those that perf samples, if it does so nowhere else
};

struct architecture {
    const char *name;     // as in sonde-agent-NAME
    const char *machines; // a regular expression for what uname calls it
    unsigned word_size;
    const struct architecture *narrow; // whose 32-bit programs it runs too, or NULL
    enum packed_calls packed_calls;
    unsigned elf_machine;
    unsigned mode_bit;         // of a function's address: it says how the code is encoded
    bool has_wide_hash;        // the older hash table of symbols is made of words
    uint64_t pointer_tag_bits; // may hold a pointer-authentication code
    bool is_disassembled;
    int capstone_arch, capstone_mode;
    size_t (*instruction_size)(struct cursor code); // where Capstone may lack the architecture
    struct plt_arch plt;
    struct perf_registers perf;
    const struct arch *unwinding;
    // Adds the likely starts of functions in `code`, which is at `addr`. `pointers` has the
    // addresses that data holds. Returns false if memory did not suffice for all. NULL on 32-bit
    // ARM.
    bool (*find_starts)(const struct arch *arch, struct cursor code, uint64_t addr,
                        const struct range_map *pointers, struct range_map *starts);
};

extern const struct architecture *const architectures[]; // ends with NULL

// These may return NULL.
const struct architecture *architecture_named(const char *name);
const struct architecture *architecture_of_machine(const char *machine);
const struct architecture *architecture_of_elf(unsigned elf_machine);
// That of its tasks with this size of word. Accepts NULL.
const struct architecture *architecture_of_task(const struct architecture *kernel,
                                                unsigned word_size);
