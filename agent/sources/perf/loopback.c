#include "agent/sources/perf/loopback.h"

enum {
    NET_RX_SOFTIRQ = 3,
    DELIVERY_NS = 2000000, // from the sending to the wake-up that it causes in the sender, at most
};

static bool is_delivering(const struct loopback *loopback, uint32_t tid, uint64_t time_ns)
{
    return loopback->carrier_tid == tid &&
           (loopback->sees_softirqs ? loopback->is_delivering
                                    : time_ns - loopback->sent_ns < DELIVERY_NS);
}

void loopback_send(struct loopback *loopback, uint32_t tid, bool is_in_interrupt, uint64_t time_ns)
{
    loopback->has_true_flags |= !is_in_interrupt;
    is_in_interrupt &= loopback->has_true_flags;
    // The kernel's answer is part of the delivery, and a timer's packet is nobody's.
    if (is_in_interrupt && is_delivering(loopback, tid, time_ns))
        return;
    uint32_t sender_tid = is_in_interrupt ? 0 : (int32_t)tid > 0 ? tid : STRANGER_TID;
    loopback->sender_tid =
        loopback->is_queued && loopback->sender_tid != sender_tid ? 0 : sender_tid;
    loopback->is_queued = loopback->sees_softirqs;
    loopback->carrier_tid = tid;
    loopback->sent_ns = time_ns;
}

void loopback_begin_softirq(struct loopback *loopback, uint32_t tid, uint64_t number)
{
    loopback->is_queued |= !loopback->sees_softirqs && loopback->sender_tid;
    loopback->sees_softirqs = true;
    loopback->is_delivering = loopback->is_queued && number == NET_RX_SOFTIRQ;
    loopback->carrier_tid = tid;
}

void loopback_end_softirq(struct loopback *loopback)
{
    loopback->is_queued &= !loopback->is_delivering;
    loopback->is_delivering = false;
}

uint32_t loopback_sender(const struct loopback *loopback, uint32_t tid, uint64_t time_ns)
{
    return is_delivering(loopback, tid, time_ns) ? loopback->sender_tid : 0;
}
