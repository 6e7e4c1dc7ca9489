// A thread's critical path: what its progress depended on, from one moment to another.
#pragma once

#include "host/query/latency/step.h"

// Traces paths in one profile. That is fastest in order of time.
struct paths;

struct paths *paths_new(const struct profile *profile);
void paths_free(struct paths *paths);

// An array of struct step, in order and without gaps. With `is_due`, a wait that the thread is in
// at the beginning should have ended by then.
GArray *paths_trace(struct paths *paths, uint32_t thread, int64_t begin_ns, int64_t end_ns,
                    bool is_due);

// Of the recording that a thread is in.
struct history *paths_history(struct paths *paths, uint32_t thread);
