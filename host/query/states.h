// Queries of thread states, and of the waits that follow from them.
#pragma once

#include "host/profile/states.h"
#include "host/query/select/selection.h"

// Beyond this many, exports have the sums of waits and no states.
enum {
    STATES_MAX_EXPORTED = 1000000
};

// Where a block's sums may stand in for its rows.
enum wait_detail {
    WAITS_TO_DRAW,   // if it is no longer than a bin
    WAITS_TO_SUM,    // if it lies within the selected time and one bin, so that no figure changes
    WAITS_TO_EXPORT, // only past the limit
};

// Visits the samples of the waits' metrics around the selected time. They are not yet filtered.
void states_each_wait(const struct query *query, enum wait_detail detail,
                      void (*visit)(void *context, const struct profile_sample *sample),
                      void *context);

// Whether the blocks around the selected time are within the limit.
bool states_can_export(const struct query *query);

// The states of the selected threads, cut to the selected time, by thread and then by time. A wait
// that ends later has no waker. An array of struct state_row, which is empty past the limit.
GArray *states_select(const struct query *query);
