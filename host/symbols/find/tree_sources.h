// Finds a source file among the search paths, which are meant for binaries but may be a whole
// build tree. Such a tree has many files of one name, so much of the path must agree.
#pragma once

#include "host/symbols/find/search_index.h"

// Returns the file that stands for `path`, as the debug data has it, or NULL. Sets `is_ambiguous`
// if several fit equally well and their contents differ.
char *tree_sources_find(struct search_index *index, const char *path, bool *is_ambiguous);
