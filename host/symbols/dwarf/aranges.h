// .debug_aranges: which addresses each unit covers. Asking the units themselves takes far longer,
// since libdw then reads each one's abbreviations. A compiler may leave any unit out.
#pragma once

#include "host/symbols/elf/elf_file.h"

struct aranges;

// `file` must outlive it.
struct aranges *aranges_new(const struct elf_file *file);
void aranges_free(struct aranges *aranges);
DEFINE_OWNED(aranges)

// Sets an array of struct range to those of the unit at that offset in .debug_info. Returns false
// if the unit is not listed, or its list is damaged.
bool aranges_of_unit(const struct aranges *aranges, uint64_t unit_offset, GArray *ranges);
