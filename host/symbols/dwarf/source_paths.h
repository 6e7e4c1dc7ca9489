// Turns DWARF's file numbers into paths: joined with the compilation directory and without "." or
// "..", so that a header has one path however it was included.
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

struct source_paths;

// Paths are interned in `strings`.
struct source_paths *source_paths_new(GStringChunk *strings);
void source_paths_free(struct source_paths *paths);

// Makes the file numbers of a split unit refer to the table of its skeleton.
void source_paths_join(struct source_paths *paths, Dwarf_CU *split, Dwarf_CU *skeleton);

// Both return NULL for an unknown file. `attribute` may be NULL.
const char *source_paths_by_number(struct source_paths *paths, Dwarf_CU *unit, uint64_t number);
const char *source_paths_by_attribute(struct source_paths *paths, Dwarf_Attribute *attribute);
