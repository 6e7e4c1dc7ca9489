// Each process's resident size over time. A forked child begins with its parent's pages. Those are
// left out while it is young, since most such children only start a program.
#pragma once

#include "host/finalize/tables/context.h"

struct resident;

struct resident *resident_new(const struct finalize_context *context);
void resident_free(struct resident *resident);

// `peak_bytes` is of the process's whole life.
void resident_add(struct resident *resident, const struct thread *thread, uint64_t time_ns,
                  uint64_t size_bytes, uint64_t peak_bytes);
void resident_finish(struct resident *resident, uint64_t end_ns);

// The most that any process grew beyond its first reading. One that was started during the run does
// not count, since loading a program is no growth of its heap.
uint64_t resident_growth(const struct resident *resident);

// The largest size that any process had while it was watched.
uint64_t resident_peak(const struct resident *resident);
