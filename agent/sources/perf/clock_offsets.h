// How the clocks in a target's logs stand to the monotonic one.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/format.h"

enum {
    ZONE_BYTES = 64
};

// As in TZ, or "". The C library's own reader would add 4 KiB to each upload.
char *clock_offsets_read_zone(char room[ZONE_BYTES]);

// Returns how many it has set. The zone's is left to the host. That of the kernel's log takes a
// `sampler` with perf events.
size_t clock_offsets_read(int64_t offsets_ns[CLOCK_OFFSETS], const char *sampler);
