// The compressed data that libdw 0.188 does not unpack.
#pragma once

#include "host/symbols/elf/elf_file.h"

// Keeps large unpacked sections for later runs. All zeros keeps none.
struct section_cache {
    GBytes *(*get)(void *context, const char *name); // NULL if it is not there
    void (*put)(void *context, const char *name, GBytes *bytes);
    void *context;
};

// Replaces each compressed debug section, zlib or zstd, by its contents, in memory. Returns false
// if one is damaged or packed in another way.
bool compressed_unpack_sections(const struct elf_file *file, struct section_cache cache);

// Whether there is memory for what they say that they hold.
bool compressed_sections_fit(const struct elf_file *file);

// MiniDebugInfo: the ELF file in .gnu_debugdata, whose symbol table has the functions that .dynsym
// lacks. NULL if there is none or it is damaged.
struct elf_file *compressed_open_mini_debug(const struct elf_file *file);
