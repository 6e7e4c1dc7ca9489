// Sets of times, as arrays of int64_t, and their percentiles.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    STEADY_PERCENT = 20 // by which a steady loop's steps may differ from its period
};

static inline GArray *distribution_new(void)
{
    return g_array_new(false, false, sizeof(int64_t));
}

static inline void distribution_add(GArray *times, int64_t time_ns)
{
    g_array_append_val(times, time_ns);
}

static inline int distribution_compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static inline GArray *distribution_sort(GArray *times)
{
    g_array_sort(times, distribution_compare);
    return times;
}

// Of a sorted one: the least time that this share of them do not exceed, or -1 if it is empty.
static inline int64_t distribution_at(const GArray *times, unsigned percent)
{
    size_t rank = ((uint64_t)times->len * percent + 99) / 100;
    return times->len ? g_array_index(times, int64_t, MAX(rank, 1) - 1) : -1;
}

// The median step between some rising times, if two thirds of the steps are within a share of it
// plus so many nanoseconds. Otherwise 0.
int64_t distribution_step_ns(const GArray *times, unsigned percent, int64_t margin_ns);

// The same for a steady loop.
int64_t distribution_period_ns(const GArray *times);

// A short step of which nearly all the others are multiples, give or take 2% of it. Otherwise 0.
int64_t distribution_gapped_step_ns(const GArray *times);
