// The tracepoints that the agent follows on the whole machine. Their order is stored in results, so
// new ones go at the end.
#pragma once

#include "proto/trace.h"

enum machine_event {
    MACHINE_PRIORITY,  // of the thread that leaves a CPU, where it is not that of the last one
    MACHINE_MIGRATION, // the thread, and the CPUs from and to which it moves
    MACHINE_TIMER_START,
    MACHINE_TIMER_EXPIRY, // told only where it renews a quota, with its function as the text
    MACHINE_TIMER_END,
    MACHINE_LOOPBACK,
    MACHINE_INTERRUPT, // a span, with its name as the text
    MACHINE_INTERRUPT_END,
    MACHINE_SOFTIRQ, // a span, with its number
    MACHINE_SOFTIRQ_END,
    MACHINE_LOCAL_TIMER, // a span: x86 keeps this interrupt apart
    MACHINE_LOCAL_TIMER_END,
    MACHINE_IDLE,            // the state that a CPU enters, where it is not the last one
    MACHINE_UNINTERRUPTIBLE, // the thread is about to block so
    // These are summed. Each is followed by its end.
    MACHINE_INTERRUPT_SUM, // by its number, with its name as the text
    MACHINE_SOFTIRQ_SUM = MACHINE_INTERRUPT_SUM + 2,
    MACHINE_LOCAL_TIMER_SUM = MACHINE_SOFTIRQ_SUM + 2, // from here on, x86's own
    MACHINE_RESCHEDULE_SUM = MACHINE_LOCAL_TIMER_SUM + 2,
    MACHINE_CALL_SUM = MACHINE_RESCHEDULE_SUM + 2,
    MACHINE_SINGLE_CALL_SUM = MACHINE_CALL_SUM + 2,
    MACHINE_WORK_SUM = MACHINE_SINGLE_CALL_SUM + 2,
    MACHINE_KILL = MACHINE_WORK_SUM + 2, // the victim of the out-of-memory killer
    MACHINE_EVENTS,
};

// What a source asks for.
struct machine_event_row {
    const char *name;
    unsigned use; // enum machine_use
    const char *filter;
    const char *fields[3];
};

// The rows that tell a wait for a timer, and one that is uninterruptible, from the others.
#define MACHINE_WAIT_ROWS                                                                          \
    [MACHINE_TIMER_START] = {"timer/hrtimer_start",                                                \
                             USE_TIMER_START,                                                      \
                             "",                                                                   \
                             {"hrtimer", "softexpires"}},                                          \
    [MACHINE_TIMER_EXPIRY] = {"timer/hrtimer_expire_entry",                                        \
                              USE_TIMER_EXPIRY,                                                    \
                              "",                                                                  \
                              {"hrtimer", "now", "function"}},                                     \
    [MACHINE_TIMER_END] = {"timer/hrtimer_expire_exit", USE_TIMER_END, "", {0}},                   \
    [MACHINE_LOOPBACK] = {"net/netif_rx", USE_LOOPBACK, "name == \"lo\"", {0}},                    \
    [MACHINE_UNINTERRUPTIBLE] = {"sched/sched_switch", USE_EACH, "prev_state == 2", {0}}

static inline bool machine_event_is(const struct trace_record *record, enum machine_event event)
{
    return record->kind == TRACE_MACHINE_EVENT && record->values[0] == event;
}

// As /proc/softirqs has it.
static inline const char *softirq_name(uint64_t number)
{
    static const char *const names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                        "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    return number < sizeof names / sizeof *names ? names[number] : "unknown";
}

// Plus 1.
static inline uint32_t machine_event_cpu(const struct trace_record *record)
{
    return (uint16_t)record->values[1] + 1;
}

static inline int64_t machine_event_signed(const struct trace_record *record, unsigned field)
{
    return unzigzag(record->values[3 + field]);
}
