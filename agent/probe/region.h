// Times the process's OpenMP regions, one at a time. One that opens meanwhile, nested or on another
// thread, counts as work of the first.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// `code_addr` tells where it is in the source. `local` is a variable in the caller's frame.
// Returns whether it is timed, and then must be ended.
bool region_begin(uintptr_t code_addr, const void *local);
void region_end(void);

// A thread of its team began at one time.
void region_add_thread(uint64_t begin_ns);

// A thread has reached a barrier, or the end, after this much work, which can also be negative.
void region_add_work(int64_t work_ns, uint64_t arrival_ns);

// Threads run tasks while they wait, so its waiting cannot be told from its work.
void region_note_tasks(void);
