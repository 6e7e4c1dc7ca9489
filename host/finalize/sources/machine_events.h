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
    MACHINE_EVENTS,
};

// What a source asks for.
struct machine_event_row {
    const char *name;
    unsigned use; // enum machine_use
    const char *filter;
    const char *fields[3];
};

static inline bool machine_event_is(const struct trace_record *record, enum machine_event event)
{
    return record->kind == TRACE_MACHINE_EVENT && record->values[0] == event;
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
