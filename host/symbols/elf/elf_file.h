// One open ELF file on the host, and what it is good for.
//
// Files are read and never mapped: a mapping of a file that a build truncates raises SIGBUS.
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "host/base/autoptr.h"
#include "host/base/range_map.h"
#include "host/symbols/elf/sparse_file.h"
#include "proto/cursor.h"
#include "proto/identity.h"

// Shared by reference counting. Members are read-only.
struct elf_file {
    char *path;
    int fd;
    struct stat status; // when it was opened
    Elf *elf;
    GElf_Ehdr header;
    unsigned word_size;
    GArray *segments;      // GElf_Phdr
    struct range_map code; // executable sections, or executable segments if there are no sections
    GPtrArray *buffers;    // GBytes: unpacked sections, freed with the file
    bool is_debug_only;    // it describes code that it does not hold
    bool is_cached;        // so nothing rewrites it, and mapping it cannot raise SIGBUS
    bool has_code;         // neither debug-only nor cut short
    bool has_symtab, has_debug_info, has_debug_frame;
    // NULL if the file is whole. Otherwise the functions below fetch what they read, and give
    // nothing if they cannot. libelf's own would give zeros.
    struct sparse_file *sparse;
    bool lacks_debug_info; // the target's file has DWARF, which was not fetched
    bool lacks_calls;      // nor was all the code, whose calls show where ARM functions start
};

// Opens a path for reading only if it is a regular file that is large enough to be ELF, since
// opening a device or a FIFO can block or have effects. Returns -1 otherwise.
int elf_file_open_fd(const char *path);

// Takes over `fd`, which may be -1. `path` only names the file. Returns NULL if it is not ELF.
struct elf_file *elf_file_new(int fd, const char *path);
struct elf_file *elf_file_open(const char *path);
// Both accept NULL. The file is closed when its last holder frees it.
struct elf_file *elf_file_share(struct elf_file *file);
void elf_file_free(struct elf_file *file);
DEFINE_OWNED(elf_file)

// Closes the descriptor. What was read stays valid.
void elf_file_stop_reading(struct elf_file *file);

// Opens `path` only if it has that identity.
struct elf_file *elf_file_open_matching(const char *path, const struct identity *identity);

// Hashes the file only if `identity` is a hash.
bool elf_file_matches(const struct elf_file *file, const struct identity *identity);

// Unlike identity_of, also finds the build ID of a file whose program headers do not lead to it.
struct identity elf_file_build_id(const struct elf_file *file);

// Whether the file was written to since it was opened, so that what is read now cannot be trusted.
bool elf_file_changed(const struct elf_file *file);

// Orders files by how well they name code: DWARF counts above a symbol table. NULL ranks lowest.
int elf_file_rank(const struct elf_file *file);

struct elf_section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name; // never NULL
};

// Steps through the sections, starting from a zeroed `section`.
bool elf_file_next_section(const struct elf_file *file, struct elf_section *section);

// Finds a section that has contents in this file.
bool elf_file_find_section(const struct elf_file *file, const char *name,
                           struct elf_section *section);

// The bytes of a section, valid as long as the file. Empty if they cannot be read.
struct cursor elf_file_read_section(const struct elf_file *file, const struct elf_section *section);

// The entries of a section, for libelf's accessors, or NULL. `section` may be NULL.
Elf_Data *elf_file_section_data(const struct elf_file *file, Elf_Scn *section);

// Whether it says where variables live or what macros there are, which libdw would load too.
bool elf_section_is_unused(const struct elf_section *section);

// Makes a section one without contents, for all that use the file's handle.
void elf_section_hide(struct elf_section *section);

// Makes a section of a file that is being read hold other bytes, which libelf will not free.
bool elf_section_replace(Elf_Scn *section, const void *bytes, size_t size);

// Returns how many bytes its loadable segment has from `addr` on, and if any, where they are.
uint64_t elf_file_locate(const struct elf_file *file, uint64_t addr, uint64_t *file_offset);

// The bytes from `addr` to the end of its loadable segment, valid as long as the file.
struct cursor elf_file_read_from(const struct elf_file *file, uint64_t addr);

// Exactly `size_bytes` from `addr`, or none.
struct cursor elf_file_read_bytes(const struct elf_file *file, uint64_t addr, uint64_t size_bytes);

// `count` entries at `addr`, for libelf's accessors, or NULL.
Elf_Data *elf_file_read_array(const struct elf_file *file, uint64_t addr, uint64_t count,
                              Elf_Type type);

// The first segment of a PT_ type, or NULL.
const GElf_Phdr *elf_file_find_segment(const struct elf_file *file, unsigned type);

// Hexadecimal, after "hash-" for a hash. Safe as a file name. The caller frees both.
char *identity_to_text(const struct identity *identity);
char *identity_to_file_name(const struct identity *identity, const char *suffix);
