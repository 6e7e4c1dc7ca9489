// Tells the host on which CPUs a thread may run.
#pragma once

#include "agent/record/recorder.h"

// Does so if that has changed, unless it was read after `time_ns`.
void affinity_follow(struct recorder *recorder, struct thread *thread, uint64_t time_ns);
