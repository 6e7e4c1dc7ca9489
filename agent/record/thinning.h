// Lowers the rate of samples to what the link carries: of each `stride` in a row one is kept, and
// stands for them all. The kernel goes on at the full rate, since a new period would not reach the
// events that threads have inherited.
#pragma once

#include "proto/channel.h"

struct thinning {
    uint32_t stride;
    uint32_t place, chosen, seed; // in the present row
    uint32_t empty_reviews;       // in a row, with no frame arriving
    // Since `start_ns`.
    uint64_t start_ns;
    size_t start_backlog_bytes, queued_bytes;
    uint32_t kept;
};

#define THINNING_INIT ((struct thinning){.stride = 1})

// Whether to keep the next sample.
bool thinning_keeps(struct thinning *thinning);

// For the end of each batch, of which `queued_bytes` went into the outbox. May change the stride.
// `is_crowded` says that the outbox is filling, whether or not the host is heard.
void thinning_review(struct thinning *thinning, const struct channel *channel, size_t queued_bytes,
                     bool is_crowded);
