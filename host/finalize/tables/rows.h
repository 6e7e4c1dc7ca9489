// The tables that grow with time, samples and the journal, written out in parts as they fill.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "proto/profile.pb-c.h"

struct sample_row {
    uint64_t time_ns, weight;
    uint32_t thread, stack, metric;
    uint32_t cpu; // plus 1; 0 is unknown
    uint32_t tags;
    uint64_t span_ns;
};

struct entry_row {
    Pb__Journal__Kind kind;
    uint64_t time_ns;
    uint32_t thread, label;
    uint64_t value;
    uint32_t cpu; // plus 1
};

struct rows;

// For g_free.
struct rows *rows_new(void (*write)(void *context, const Pb__ProfilePart *part), void *context);

void rows_add_sample(struct rows *rows, const struct sample_row *sample);
void rows_add_entry(struct rows *rows, const struct entry_row *entry);
void rows_flush(struct rows *rows);

// Returns the memory of the columns, for g_free.
void *rows_to_columns(const struct sample_row *rows, size_t count, Pb__Samples *samples);
