// The peers of a collection, and what is done to all of them at once.
#pragma once

#include "host/collect/peer.h"

// `peers` is a NULL-terminated array.
#define EACH_PEER(peer, peers) for (struct peer *const *at = (peers), *(peer); ((peer) = *at); at++)

// In parallel. Blocks until each has a link or has failed.
void peers_connect(struct peer *const *peers, int cancel_fd);

enum peer_state peers_earliest_state(struct peer *const *peers);

// Starts each peer when its turn has come. Those that only observe start before the application
// and stop after it. Returns whether the collection proper has begun.
bool peers_advance(struct peer *const *peers);

// Without the elapsed time.
struct progress peers_progress(struct peer *const *peers);
