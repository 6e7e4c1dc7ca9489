// How the clocks in a target's logs stand to the monotonic one.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/format.h"

// Returns how many it has set. That of the kernel's log takes a `sampler` with perf events.
size_t clock_offsets_read(int64_t offsets_ns[CLOCK_OFFSETS], const char *sampler);
