// Keeps the kernel's copies of stacks out of a device's registers. A copy has a fixed size, and
// goes on past the top of a thread's stack into whatever is mapped there.
#pragma once

#include "agent/sources/perf/subjects.h"

// Before the sources are opened, on those running processes or on all.
void copy_guard_begin(struct perf_sampler *sampler, const struct buffer *pids);

// Around each draining of the rings. The first must come as soon as `devices.fd` is ready.
void copy_guard_listen(struct perf_sampler *sampler);
void copy_guard_review(struct perf_sampler *sampler);

// Before they are attached to during the run. It may leave sources off.
void copy_guard_admit(struct perf_sampler *sampler, const struct buffer *pids);
