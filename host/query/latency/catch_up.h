// Some loops make no call at all while they are behind, as with C++'s sleep_until. A stall and the
// cycles in which they catch up then look like one long cycle.
#pragma once

#include "host/query/latency/cycle.h"

// Divides each such cycle of a timer's loop, where the thread ran for as long as it would have in
// all the periods that the cycle covers. `runs` are the spans in which it ran.
void catch_up_divide(struct loop *loop, const GArray *runs);
