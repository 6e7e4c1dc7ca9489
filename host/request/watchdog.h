// The last defence against a binary that makes a library take all memory. libdw sizes its tables by
// numbers in the file, and cannot be stopped from within.
#pragma once

// From now on, ends the process with a message if it grows far past the limit of memory_limit.h.
// May be called again.
void watchdog_start(void);
