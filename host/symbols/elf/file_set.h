// The host files that together describe one binary: the best one seen so far for each purpose.
#pragma once

#include "host/symbols/elf/elf_file.h"

// One file may serve several purposes. A purpose that no file serves is NULL.
struct file_set {
    struct elf_file *code;    // loadable segments, .eh_frame and .dynsym
    struct elf_file *symbols; // .symtab
    struct elf_file *debug;   // DWARF
    struct elf_file *alt;     // the DWARF that dwz moved out of `debug`
    struct elf_file *mini;    // unpacked from `code` if there are no `symbols`: MiniDebugInfo
    bool has_original;        // one of them is the program as it was before its RPATH was changed
};

struct file_set *file_set_new(void);
void file_set_free(struct file_set *files);
DEFINE_OWNED(file_set)

// Shares `file`, which may be NULL, for each purpose that it serves better than the files before.
void file_set_offer(struct file_set *files, struct elf_file *file);

// Whether there is no better source of names left to look for.
bool file_set_has_names(const struct file_set *files);

// Like file_set_offer, but never takes the code from `file`, which is not NULL.
void file_set_offer_names(struct file_set *files, struct elf_file *file);
