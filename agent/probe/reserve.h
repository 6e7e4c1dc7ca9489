// Memory that is mapped ahead of need, so that the probe can grow without a system call.
#pragma once

#include "agent/probe/link.h"

enum reserve_size {
    RESERVE_SMALL = 1,
    RESERVE_LARGE = sizeof(long) == 8 ? 6 : 2, // for a process that can map no more
};

// Replaces what is left.
void reserve_fill(enum reserve_size size);

// Zeroed memory, or NULL. With `is_own`, as from system_map_own. Past the reserve it is mapped, if
// the agent finds the thread free to do so.
void *reserve_take(struct link *link, size_t size_bytes, bool is_own);
