// A selection of each thread's own stretches of time, such as the late cycles.
#pragma once

#include "host/profile/profile.h"
#include "host/profile/spans.h"

struct time_mask {
    GPtrArray *by_thread; // spans, or NULL
    GArray *any;          // the spans of all threads
    GArray *samples;      // those within it, with those of bystanders
};

struct time_mask *time_mask_new(const struct profile *profile);
void time_mask_free(struct time_mask *mask);

void time_mask_add(struct time_mask *mask, uint32_t thread, int64_t begin_ns, int64_t end_ns);

// After the last addition, and before any other use.
void time_mask_close(struct time_mask *mask, const struct profile *profile);

// Whether one of these spans, which may be NULL, touches that time.
bool time_mask_touches(const GArray *spans, int64_t begin_ns, int64_t end_ns);

// Visits the parts of a sample that lie within it.
void time_mask_cut(const struct time_mask *mask, const struct profile_sample *sample,
                   void (*visit)(void *context, const struct profile_sample *part), void *context);

// The part of a sample with a span that lies between two times, which it overlaps.
struct profile_sample sample_cut(const struct profile_sample *sample, int64_t begin_ns,
                                 int64_t end_ns);
