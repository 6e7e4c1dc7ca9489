// Sets of time intervals, as arrays of struct span.
#pragma once

#include <glib.h>
#include <stdint.h>

struct span {
    int64_t begin_ns, end_ns;
};

GArray *spans_new(void);

// An empty interval is ignored.
void spans_add(GArray *spans, int64_t begin_ns, int64_t end_ns);

// Sorts them, and joins those that touch. The functions below need that.
void spans_merge(GArray *spans);

int64_t spans_length_ns(const GArray *spans);

// Returns a new set.
GArray *spans_intersect(const GArray *a, const GArray *b);

// The index of the first that ends after a time, or their count. The elements may be of any type
// that begins as a span does.
size_t spans_find(const GArray *spans, int64_t time_ns);
