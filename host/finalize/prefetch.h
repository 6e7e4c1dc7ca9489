// Fetches the binaries that a growing recording's stacks lie in, and keeps nothing else. A ring
// buffer is converted only at its end, when the target may be gone.
#pragma once

#include "host/finalize/conversion.h"

struct prefetch;

// All arguments are borrowed.
struct prefetch *prefetch_new(const char *recording_path, struct conversion_tools tools,
                              struct fetcher fetcher);
void prefetch_free(struct prefetch *prefetch);

// Unwinds the next packet's samples. Returns false if there is none yet, and for good once the
// recording has passed the limits of a conversion.
bool prefetch_step(struct prefetch *prefetch);
