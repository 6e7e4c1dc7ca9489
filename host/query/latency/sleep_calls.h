// Every sleep of a script has the same native stack, that of its interpreter. This tells a loop's
// regular sleep from its other ones by the times that they ask for.
#pragma once

#include "host/query/latency/wait.h"

bool sleep_calls_are_a_scripts(const struct profile *profile, const struct wait *wait);

// Takes from `waits`, which are in order, those that are not the loop's regular sleep.
void sleep_calls_keep_regular(GArray *waits);
