// Before an attach that is to follow a heap: finds the allocators' instructions for the agent's
// uprobes.
#pragma once

#include "host/collect/fetch.h"
#include "host/finalize/tables/modules.h"

// Blocks while it asks the target, and fetches what the store lacks. Adds a Pb__HeapFile for each
// allocator, to be freed with message_free. Where anything fails, the run goes on without them.
void running_heap_find_points(struct fetch *fetch, const Pb__Start *start, const char *target_name,
                              struct store *store, struct fetcher fetcher, GPtrArray *files);
