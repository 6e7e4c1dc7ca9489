// A row of a profile's table of thread states, as its writer and its reader both see it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum thread_state {
    STATE_UNKNOWN, // has no rows
    STATE_RUNNING,
    STATE_READY,
    STATE_BLOCKED,
};

struct state_row {
    int64_t begin_ns, end_ns;
    uint64_t length_ns, idle_ns; // by the target's clock
    uint32_t thread, stack, tags;
    uint32_t waker; // the thread that ended a wait, plus 1
    uint32_t cpu;   // plus 1, while it runs
    enum thread_state state;
    // See States in profile.proto.
    uint32_t timer_us;
    uint16_t other_cpu; // plus 1, while it does not run
    uint8_t priority;
    bool is_forced;
};

// As rows have them. Lower is more urgent, and 0 is unknown.
enum {
    PRIORITY_DEADLINE = 1,
    PRIORITY_FIRST_FAIR = 102,
    PRIORITY_NICE_0 = 122,
    PRIORITY_LAST = 141,
};

// In the order of their rows among a profile's metrics.
enum wait_metric {
    WAIT_METRIC_TIME,
    WAIT_METRIC_COUNT,
    WAIT_METRIC_IDLE_TIME,
    WAIT_METRIC_PREEMPTED_TIME,
    WAIT_METRICS,
};

static inline uint64_t state_row_weight(const struct state_row *row, enum wait_metric metric)
{
    if (row->state != STATE_BLOCKED)
        return row->state == STATE_READY && metric == WAIT_METRIC_PREEMPTED_TIME ? row->length_ns
                                                                                 : 0;
    return (const uint64_t[WAIT_METRICS]){row->length_ns, 1, row->idle_ns}[metric];
}

// Nearly all times are whole microseconds, which are stored in fewer bytes.
static inline int64_t state_time_pack(int64_t time_ns)
{
    return time_ns % 1000 ? (int64_t)((uint64_t)time_ns << 1 | 1) : time_ns / 500;
}

static inline uint64_t state_time_unpack(int64_t packed)
{
    return packed & 1 ? (uint64_t)(packed >> 1) : (uint64_t)packed * 500;
}
