#include "agent/record/thinning.h"

#include <sys/param.h>

#include "agent/os/random.h"
#include "proto/clock.h"

// Above the second for which a file on its way can hold samples up.
#define LATE_NS (2 * NS_PER_S)

enum {
    MAX_STRIDE = 256,
    MIN_KEPT = 32, // in a review's time
};

// At random, or with two CPUs an even stride would keep the samples of only one.
bool thinning_keeps(struct thinning *thinning)
{
    if (!thinning->place)
        thinning->chosen = random_below(&thinning->seed, thinning->stride);
    bool keeps = thinning->place == thinning->chosen;
    thinning->place = (thinning->place + 1) % thinning->stride;
    thinning->kept += keeps;
    return keeps;
}

void thinning_review(struct thinning *thinning, const struct channel *channel, size_t queued_bytes,
                     bool is_crowded)
{
    size_t backlog_bytes = channel_backlog(channel, STREAM_SAMPLES), oldest_bytes;
    uint64_t now_ns = clock_now_ns(),
             lag_ns = channel_lag_ns(channel, STREAM_SAMPLES, &oldest_bytes);
    bool is_clear = backlog_bytes == queued_bytes, is_due = now_ns - thinning->start_ns >= LATE_NS;
    uint32_t stride = thinning->stride, empty_reviews = 0;
    thinning->queued_bytes += queued_bytes;
    if (is_due && (lag_ns > LATE_NS || is_crowded)) {
        // Where nothing has arrived, the link carries less than the frame that it is busy with.
        size_t carried_bytes =
            thinning->start_backlog_bytes + thinning->queued_bytes - backlog_bytes;
        empty_reviews = carried_bytes ? 0 : thinning->empty_reviews + 1;
        carried_bytes = MAX(carried_bytes, oldest_bytes) / (thinning->empty_reviews + 1) + 1;
        // A third of the link is left for catching up.
        uint64_t wanted = (uint64_t)stride * thinning->queued_bytes * 3 / 2 / carried_bytes + 1;
        // What fills the link may be waits or allocations, which thinning does not lessen.
        wanted = MIN(wanted, (uint64_t)stride * thinning->kept / MIN_KEPT);
        // A full outbox queues nothing, which is no sign of room.
        stride = MIN(MAX(wanted, is_crowded ? stride : 1), MAX_STRIDE);
    } else if (is_due && lag_ns < LATE_NS / 2) {
        stride = is_clear ? (stride + 1) / 2 : stride - (stride + 2) / 4;
    } else if (!is_clear || stride > 1) {
        return;
    }
    *thinning =
        (struct thinning){stride, .seed = thinning->seed, empty_reviews, now_ns, backlog_bytes};
}
