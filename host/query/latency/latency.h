// A profile's loops and their late cycles, each with its explanation.
#pragma once

#include "host/query/latency/late_cycles.h"
#include "host/query/select/selection.h"

struct latency {
    int64_t deadline_ns;
    GArray *loops;
    GArray *late; // the worst first. A cycle that lies on another's path is not late itself.
    struct paths *paths;
    size_t doubtful_count; // of cycles that may have been late, and whose records are missing
    GHashTable *masks;     // that filters have come to
};

// It is the profile's, and lasts until a query of that has another deadline.
const struct latency *latency_of(const struct query *query);

// Whether the query's filters on threads let one pass, whatever it says of cycles.
bool latency_admits_thread(const struct query *query, uint32_t thread);

// Whether a cycle of such a thread is in the selected time, and passes the filters on cycles.
bool latency_admits_cycle(const struct query *query, const struct loop *loop, size_t number);

// The selected ones, borrowed: loops with most late cycles first, and late cycles worst first.
GPtrArray *latency_select_loops(const struct query *query);
GPtrArray *latency_select_late(const struct query *query);

// Of a loop's selected cycles.
struct loop_figures {
    size_t cycles, late_cycles, on_other_paths;
    GArray *wake_ups, *lengths, *jitters; // sorted; see distribution.h
};

struct loop_figures *loop_figures_new(const struct query *query, const struct loop *loop);
void loop_figures_free(struct loop_figures *figures);
DEFINE_OWNED(loop_figures)

struct latency_bin {
    int64_t limit_ns; // 1, 2 or 5 times a power of ten
    size_t wake_ups, cycles;
};

// Those that are not empty, as an array of struct latency_bin.
GArray *loop_figures_histogram(const struct loop_figures *figures);

// Fails if a selected cycle was late or may have been, or if there is none.
bool latency_check_on_time(const struct query *query, GError **error);

// "sonde report NAME", with the options that make it find the same cycles late.
char *latency_report_command(const struct query *query, const char *name);
