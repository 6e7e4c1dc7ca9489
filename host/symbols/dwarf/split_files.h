// Finds the .dwo files and .dwp packages of a binary, and checks each by the ID of its unit.
#pragma once

#include "host/symbols/dwarf/split_unit.h"
#include "host/symbols/find/debug_files.h"

struct split_files;

// The arguments must outlive the result.
struct split_files *split_files_new(const struct debug_search *search,
                                    const struct file_set *files);
void split_files_free(struct split_files *split);

// The unit that `skeleton` stands for, which lives as long as `split`. NULL if it is no skeleton,
// or if the file is missing, which is warned about once.
const struct split_unit *split_files_load(struct split_files *split, Dwarf_Die *skeleton);

typedef bool split_file_visitor(void *context, const struct elf_file *file, const char *name);

// Visits the files that hold the units of `dwarf`, each with a name that it would be found under.
bool split_files_each(struct split_files *split, Dwarf *dwarf, split_file_visitor *visit,
                      void *context);
