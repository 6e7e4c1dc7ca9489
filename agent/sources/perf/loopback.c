#include "agent/sources/perf/loopback.h"

enum {
    DELIVERY_NS = 2000000 // from its start to the wake-up that it causes, at most
};

void loopback_send(struct loopback *loopback, uint32_t tid, bool is_in_interrupt, uint64_t time_ns)
{
    // An answer of the kernel's goes back to the first sender, and a timer's packet to nobody.
    uint32_t sender_tid = is_in_interrupt ? loopback_sender(loopback, tid, time_ns) : tid;
    loopback->sender_tid =
        loopback->is_queued && loopback->sender_tid != sender_tid ? 0 : sender_tid;
    loopback->is_queued = true;
}

void loopback_deliver(struct loopback *loopback, uint32_t tid, uint64_t time_ns)
{
    loopback->is_queued = false;
    loopback->carrier_tid = tid;
    loopback->delivered_ns = time_ns;
}

uint32_t loopback_sender(const struct loopback *loopback, uint32_t tid, uint64_t time_ns)
{
    return loopback->carrier_tid == tid && time_ns - loopback->delivered_ns < DELIVERY_NS
               ? loopback->sender_tid
               : 0;
}
