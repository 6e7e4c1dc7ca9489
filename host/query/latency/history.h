// What every thread and CPU of one recording did, for looking up by time. Thread states are read
// for a window at a time, since a busy machine has millions of them.
#pragma once

#include "host/profile/spans.h"
#include "host/profile/states.h"

// It begins as a span does.
struct slice {
    int64_t begin_ns, end_ns;
    uint32_t thread, label;
};

struct history;

struct history *history_new(const struct profile *profile, const struct profile_target *target);
void history_free(struct history *history);

// Brings the states of a time into view, or of its beginning if it is long, and returns the end of
// that. It ends the life of all rows that were in view.
int64_t history_look(struct history *history, int64_t begin_ns, int64_t end_ns);

// In view, and in order: a thread's states, and those of the threads that ran on a CPU, whose
// number is plus 1. Arrays of struct state_row, which begins as a span does.
const GArray *history_of_thread(const struct history *history, uint32_t thread);
const GArray *history_of_cpu(const struct history *history, uint32_t cpu);

// The same for the waits that a thread has ended.
const GArray *history_ended_by(const struct history *history, uint32_t thread);

// All that are in view, in no order.
const GArray *history_rows(const struct history *history);

// A CPU's journal entries of a kind, in order, as struct slice. With CPU 0, those of all.
const GArray *history_slices(const struct history *history, Pb__Journal__Kind kind, uint32_t cpu);

// A thread's samples of CPU time in order, as struct slice of no length. The label is the stack.
const GArray *history_samples(const struct history *history, uint32_t thread);

// The first element that ends after a time, or NULL.
static inline const void *history_next(const GArray *array, int64_t time_ns)
{
    size_t index = spans_find(array, time_ns);
    return index < array->len ? array->data + index * g_array_get_element_size((GArray *)array)
                              : NULL;
}

// The last that does not.
static inline const void *history_last(const GArray *array, int64_t time_ns)
{
    size_t index = spans_find(array, time_ns);
    return index ? array->data + (index - 1) * g_array_get_element_size((GArray *)array) : NULL;
}
