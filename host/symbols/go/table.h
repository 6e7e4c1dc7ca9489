// Go's own table of functions, which strip leaves: names, lines, inlined calls and frame sizes.
#pragma once

#include "host/symbols/dwarf/source_frame.h"
#include "host/symbols/elf/elf_file.h"

struct go_table;

// NULL unless the file has one, from Go 1.13 or later. Both arguments must outlive it.
struct go_table *go_table_new(const struct elf_file *file, GStringChunk *strings);
void go_table_free(struct go_table *table);

// As binary_resolve, but returns 0 if no Go function is there. `table` may be NULL.
unsigned go_table_resolve(const struct go_table *table, uint64_t addr,
                          struct source_frame frames[BINARY_MAX_INLINE_DEPTH]);

struct go_frame {
    const char *name;
    uint64_t start_addr;
    uint32_t size_bytes; // how far the function has moved SP
    bool is_outermost;   // of its stack: it starts a goroutine or a thread, or changes stacks
    bool hides_callers;  // it works for them, and they are on the stack that it left
};

// False if no Go function is there. `table` may be NULL.
bool go_table_frame(const struct go_table *table, uint64_t addr, struct go_frame *frame);

// The start of the function in which the closure at `addr` is written, or 0.
uint64_t go_table_parent(const struct go_table *table, uint64_t addr);
