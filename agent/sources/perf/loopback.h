// Who sent the packet to this machine that a CPU is delivering. The softirq that delivers it and
// wakes its reader runs in the sender, or later in ksoftirqd or on top of any other thread. Only
// the first of those is recognised unless softirqs are followed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// One CPU's. All zeros at first.
struct loopback {
    uint32_t sender_tid;  // 0 if several have sent before one delivery
    uint32_t carrier_tid; // the thread on top of which the delivery runs
    uint64_t sent_ns;
    bool is_queued, is_delivering;
    bool sees_softirqs;
    bool has_true_flags; // before Linux 4.10, every sender seems to be in a softirq
};

void loopback_send(struct loopback *loopback, uint32_t tid, bool is_in_interrupt, uint64_t time_ns);
void loopback_begin_softirq(struct loopback *loopback, uint32_t tid, uint64_t number);
void loopback_end_softirq(struct loopback *loopback);

// For a wake-up in a softirq on top of that thread. 0 if it is no delivery's.
uint32_t loopback_sender(const struct loopback *loopback, uint32_t tid, uint64_t time_ns);

// For a thread outside the agent's PID namespace, which perf numbers 0.
enum {
    STRANGER_TID = INT32_MAX
};
