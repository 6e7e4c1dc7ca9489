// Asks a target's agent what works there.
#pragma once

#include "host/base/autoptr.h"
#include "host/base/error.h"
#include "host/link/link.h"
#include "proto/wire.pb-c.h"

struct doctor {
    Pb__Hello *hello;
    Pb__Checkup *checkup;
    uint64_t round_trip_ns; // the quickest
    const char *const *tracepoints;
};

// Blocks. `tracepoints` are to be looked for, NULL-terminated and borrowed.
struct doctor *doctor_new(const struct target *target, const struct link_options *options,
                          const char *const *tracepoints, GError **error);
void doctor_free(struct doctor *doctor);
DEFINE_OWNED(doctor)
