// Queries of the journal: tasks, frames and markers by name, and sizes over time.
#pragma once

#include "host/query/query.h"

// The entries of a kind whose threads are selected, by rising time. With `in_range`, only those
// that begin in the selected time. An array of struct profile_entry.
GArray *journal_select(const struct query *query, Pb__Journal__Kind kind, bool in_range);

struct journal_name {
    uint32_t label;
    int64_t first_ns;
    uint64_t total_ns;
    GArray *lengths_ns; // of uint64_t, rising
};

// The selected entries of a kind by name, longest in total first. An array of struct journal_name.
GArray *journal_names(const struct query *query, Pb__Journal__Kind kind);

// The length that this share of them do not exceed.
uint64_t journal_percentile_ns(const struct journal_name *name, double percent);

struct journal_range {
    uint64_t count, least, most;
    double mean;
};

// Of the values in the selected time.
struct journal_range journal_range(const struct query *query, Pb__Journal__Kind kind);

// What stays at a value until its next entry. Sizes add up over processes; of the others the
// highest counts.
struct journal_level {
    Pb__Journal__Kind kind;
    const char *title;
    bool is_size;
    uint32_t label; // of a series
};

// What a series's values are to be multiplied by.
static inline double journal_scale(const struct profile *profile, uint32_t label)
{
    return g_str_equal(profile_label(profile, label)->detail, SERIES_IN_HUNDREDTHS) ? 0.01 : 1;
}

// Those that the profile may have. An array of struct journal_level.
GArray *journal_list_levels(const struct profile *profile);

// Of a series in the selected time. Its mean is over time, and its count 0 if it has no value
// there.
struct journal_range journal_series_range(const struct query *query, uint32_t label);

// The same by its title.
struct journal_range journal_titled_range(const struct query *query, const char *title);

// The most in each of a query's bins, or NULL if the profile has no such entries.
uint64_t *journal_levels(const struct query *query, const struct journal_level *level,
                         uint32_t bin_count);
