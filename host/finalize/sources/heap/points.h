// Finds the instructions at which an allocator is entered and returns, for the agent's uprobes.
#pragma once

#include <glib.h>

#include "host/symbols/binary.h"
#include "proto/wire.pb-c.h"

// The points of the agent's file `id`, or why it has none, for message_free. `binary` may be NULL.
// Returns NULL for a program that leaves allocating to its libraries.
Pb__HeapFile *heap_points_find(struct binary *binary, uint32_t id, const char *path);
