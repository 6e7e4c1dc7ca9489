// Who sent the packet to this machine that a CPU is delivering. The softirq that delivers it and
// wakes its reader runs in the sender, or later in ksoftirqd or on top of any other thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct loopback {
    uint32_t sender_tid; // 0 if several have sent before one delivery
    bool is_queued;
    uint32_t carrier_tid; // the thread that ran the last delivery
    uint64_t delivered_ns;
};

void loopback_send(struct loopback *loopback, uint32_t tid, bool is_in_interrupt, uint64_t time_ns);
void loopback_deliver(struct loopback *loopback, uint32_t tid, uint64_t time_ns);

// For a wake-up in a softirq on top of that thread. 0 if it is no delivery's.
uint32_t loopback_sender(const struct loopback *loopback, uint32_t tid, uint64_t time_ns);
