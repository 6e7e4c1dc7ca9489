// A process's lineage is the names of its ancestors and its own. All that share one are one node in
// the tree of programs, however often they were started.
#pragma once

#include "host/profile/profile.h"

// Sets `lineage` and `is_prelude` for the processes from `first` on.
void lineage_settle(struct profile *profile, uint32_t first);

// As in "init > sh > sleep".
char *lineage_spell(const struct profile *profile, uint32_t lineage);
