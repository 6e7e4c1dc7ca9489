// One ELF binary of the target, with the debug data found for it. Addresses are the file's own
// virtual addresses. A binary belongs to its store and, like it, to one thread at a time.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "host/symbols/go/table.h"

struct binary;
struct debug_search;
struct file_set;
struct sparse_file;

// For the store. Takes over `files`, which has code, and reads its symbols. `search` is copied with
// its identity and target path; its other members must outlive the binary.
struct binary *binary_new(struct file_set *files, const struct debug_search *search);
void binary_free(struct binary *binary);

// Where the names come from, worst first.
enum symbol_quality {
    SYMBOLS_DYNAMIC, // stripped: exported functions at most
    SYMBOLS_TABLE,   // a full symbol table
    SYMBOLS_DEBUG,   // DWARF: lines and inlined functions too
};

// Fills `frames`, innermost inlined function first and the real function last. Returns how many:
// at least one. For a return address, pass the address before it.
unsigned binary_resolve(struct binary *binary, uint64_t addr,
                        struct source_frame frames[BINARY_MAX_INLINE_DEPTH]);

// False unless a Go function is at that address.
bool binary_go_frame(const struct binary *binary, uint64_t addr, struct go_frame *frame);
uint64_t binary_go_parent(const struct binary *binary, uint64_t addr); // see go_table_parent

// Converts an offset within a mapping of the file through its program headers.
bool binary_offset_to_addr(const struct binary *binary, uint64_t file_offset, uint64_t *addr);

// Whether a loadable segment of the file holds that address.
bool binary_holds(const struct binary *binary, uint64_t addr);

// Whether any of those addresses is in an executable segment.
bool binary_has_code_in(const struct binary *binary, uint64_t addr, uint64_t size_bytes);

// Whether it runs at its own addresses, as a program that is not position-independent does.
bool binary_has_fixed_addrs(const struct binary *binary);

// What was added to the file's addresses, given a mapping of its code.
bool binary_load_bias(const struct binary *binary, uint64_t runtime_addr, uint64_t file_offset,
                      uint64_t size_bytes, uint64_t *bias);

enum symbol_quality binary_quality(struct binary *binary);

// Whether its names come from a file of another identity: the same program before it was installed.
bool binary_uses_original(const struct binary *binary);

// The host file that holds the code. For one held only in memory, just a name.
const char *binary_path(const struct binary *binary);

// The ELF file that holds the code and .eh_frame, never a debug-only file. If the binary is sparse,
// only the headers, .ARM.exidx and what was asked for with the next two functions may be read.
Elf *binary_elf(struct binary *binary);

// NULL if the host has the whole file.
struct sparse_file *binary_sparse_file(const struct binary *binary);

// Fetches what libdw reads of a sparse binary's .eh_frame for that address, or counts a miss and
// returns false. libdw must then not be asked, since it would remember what it misread.
bool binary_need_cfi(struct binary *binary, uint64_t addr);

// Fetches the instruction of a sparse binary that holds `addr`, for a later listing. A call comes
// with the way from its function's start, if that is short, which shows where the call begins.
void binary_need_listing(struct binary *binary, uint64_t addr, bool is_call);

// Whether the function that `binary_resolve` gave starts where the whole file would say.
bool binary_knows_start(const struct binary *binary, const struct source_frame *function);

// Sentences on how the answers so far fall short of the whole file's, or NULL. The caller frees it.
char *binary_describe_gaps(const struct binary *binary);

// The DWARF data, from this file or a separate one, or NULL. Loaded on first use.
Dwarf *binary_dwarf(struct binary *binary);

// The raw name of the symbol that covers `addr`, or NULL. Reads no DWARF.
const char *binary_symbol_at(struct binary *binary, uint64_t addr);

// The address of the defined symbol with that raw name, of any type. Reads the whole table.
bool binary_symbol_addr(const struct binary *binary, const char *name, uint64_t *addr);

// The name of the global variable that holds `addr`, or NULL. Gives how far into it that is.
const char *binary_variable_at(struct binary *binary, uint64_t addr, uint64_t *offset);

// `fd` and `name` are valid during the call only. Read from offset 0 with pread or sendfile, since
// the position of `fd` means nothing. Returns whether to go on.
typedef bool binary_file_visitor(void *context, int fd, const char *name);

// Visits every host file in use: code, symbols, DWARF, and dwz and split DWARF files. Copies under
// these names in one directory, given as a search path, yield the same names and lines. A name is
// made from an identity, so binaries can share the directory: one that comes twice is the same
// file, except that a sparse one may have grown. A file that was overwritten is left out, with a
// warning. Returns false if `visit` did.
bool binary_each_file(struct binary *binary, binary_file_visitor *visit, void *context);
