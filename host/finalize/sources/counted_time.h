// CPU time where the clock runs slowly, and only on busy CPUs. Each thread gets exactly the time
// that was counted for it, and its samples only divide that between functions.
#pragma once

#include "host/finalize/tables/context.h"

struct counted_time;

struct counted_time *counted_time_new(const struct finalize_context *context);
void counted_time_free(struct counted_time *time);

void counted_time_take_sample(struct counted_time *time, const struct thread *thread,
                              const struct sample_row *sample);
void counted_time_take_count(struct counted_time *time, const Pb__Event *event);

// Returns the time that a hypervisor took, which is left out.
uint64_t counted_time_finish(struct counted_time *time);
