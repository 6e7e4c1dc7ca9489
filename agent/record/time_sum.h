// Stretches of time that are too many to send one by one, such as interrupts or system calls.
#pragma once

#include "agent/record/recorder.h"

// All zeros is empty.
struct time_sum {
    uint64_t begin_ns, end_ns, total_ns, longest_ns, longest_end_ns;
    uint32_t count;
};

void time_sum_add(struct time_sum *sum, uint64_t length_ns, uint64_t end_ns);

// A small one waits for longer, so that an idle machine sends little. All are due at UINT64_MAX.
bool time_sum_is_due(const struct time_sum *sum, uint64_t now_ns);

// Records it and then `subject`, whose time it sets, and leaves it empty.
void time_sum_send(struct time_sum *sum, struct recorder *recorder, struct trace_record *subject);
