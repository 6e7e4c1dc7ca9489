#include "host/collect/clock_sync.h"

#include <glib.h>

#include "proto/clock.h"

#define BURST_NS (20 * NS_PER_MS)

enum {
    BURST_EXCHANGES = 6
};

void clock_sync_burst(struct clock_sync *clock_sync)
{
    clock_sync->burst_left = BURST_EXCHANGES;
    clock_sync->burst_end_ns = clock_now_ns() + BURST_NS;
    clock_sync->asked_ns = 0;
}

bool clock_sync_is_bursting(const struct clock_sync *clock_sync)
{
    return clock_sync->burst_left && clock_now_ns() < clock_sync->burst_end_ns;
}

bool clock_sync_work(struct clock_sync *clock_sync, struct channel *channel)
{
    uint64_t now_ns = clock_now_ns();
    if (!clock_sync->asked_ns || now_ns - clock_sync->asked_ns >= NS_PER_S) {
        Pb__Clock question = PB__CLOCK__INIT;
        question.host_sent_ns = clock_sync->asked_ns = now_ns;
        channel_send(channel, STREAM_CONTROL, PACKET(CLOCK, clock, &question));
    }
    // Time in which we ourselves were stopped, as by Ctrl-Z, is not the agent's silence.
    if (clock_sync->checked_ns)
        clock_sync->silent_ns += MIN(now_ns - clock_sync->checked_ns, NS_PER_S);
    clock_sync->checked_ns = now_ns;
    return clock_sync->silent_ns < CHANNEL_SILENCE_LIMIT_S * NS_PER_S;
}

void clock_sync_heard(struct clock_sync *clock_sync)
{
    clock_sync->silent_ns = 0;
}

Pb__Clock clock_sync_take(struct clock_sync *clock_sync, const Pb__Clock *answer)
{
    Pb__Clock exchange = PB__CLOCK__INIT;
    exchange.host_sent_ns = answer->host_sent_ns;
    exchange.target_ns = answer->target_ns;
    exchange.host_received_ns = clock_now_ns();
    if (clock_sync->burst_left)
        clock_sync->burst_left--;
    if (clock_sync_is_bursting(clock_sync))
        clock_sync->asked_ns = 0;
    return exchange;
}
