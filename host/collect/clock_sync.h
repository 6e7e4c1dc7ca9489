// Asks an agent the time: often at the start and the end, and every second between. The
// answers align the clocks, and they are the heartbeat by which each side knows the other is there.
#pragma once

#include "proto/channel.h"

// All zeros is a clock sync that has not begun.
struct clock_sync {
    uint64_t asked_ns, checked_ns, silent_ns;
    uint64_t burst_end_ns;
    unsigned burst_left;
};

// Asks again as soon as each answer comes, for a short while.
void clock_sync_burst(struct clock_sync *clock_sync);
bool clock_sync_is_bursting(const struct clock_sync *clock_sync);

// Asks if that is due. Fails when the agent has been silent for too long.
bool clock_sync_work(struct clock_sync *clock_sync, struct channel *channel);

// Any byte from the agent proves it alive.
void clock_sync_heard(struct clock_sync *clock_sync);

// Returns the completed exchange.
Pb__Clock clock_sync_take(struct clock_sync *clock_sync, const Pb__Clock *answer);
