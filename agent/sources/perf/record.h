// A record from one of the agent's rings.
#pragma once

#include "agent/record/tasks.h"
#include "proto/perf_record.h"

struct ring_record {
    struct perf_record header;
    struct perf_fields fields;
    int cpu;
    struct task_id id; // of the task that was running
    uint64_t time_ns;
    struct sample sample; // if its event asks for stacks
};

// Fails if it is too short.
bool ring_record_parse(struct ring_record *record, const struct perf_event_attr *attr, int cpu,
                       struct cursor bytes);
