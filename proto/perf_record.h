// The records that the kernel's perf events write, in an agent's rings or in a perf.data file.
// What is read points into the record.
#pragma once

#include <linux/perf_event.h>

#include "proto/cursor.h"
#include "proto/snapshot.h"

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct cursor body;
};

// The attributes of an event that say which fields its records have.
struct perf_layout {
    uint64_t sample_type, branch_sample_type, register_mask;
};

// Zero for what the event does not record.
struct perf_fields {
    uint64_t ip, time_ns, data_addr, event_id, period;
    uint32_t pid, tid, cpu;
    unsigned word_size; // of the task, if there are registers
    struct cursor chain, raw, registers, stack;
    size_t missing_bytes; // that there was room for beyond `stack`
};

// A COMM, FORK, EXIT, MMAP or MMAP2 record.
struct perf_change {
    uint32_t pid, tid, parent_pid, parent_tid;
    uint64_t runtime_addr, size_bytes, file_offset;
    struct cursor file; // of an MMAP2: its device and inode, or its build ID
    const char *name;   // of the thread, or the file's path
};

// Takes one record. Fails `in` if it does not start with a whole one.
bool perf_record_take(struct cursor *in, struct perf_record *record);

// Like cursor_uint, but fast.
uint64_t perf_take_u64(struct cursor *in);

// Takes the rest, which holds a text and its NUL. Otherwise fails `in` and returns "".
const char *perf_take_text(struct cursor *in);

// Reads a sample, or the fields that sample_id_all puts at the end of another record. These two
// fail if it is damaged.
bool perf_record_fields(const struct perf_record *record, const struct perf_layout *layout,
                        struct perf_fields *fields);
bool perf_record_change(const struct perf_record *record, struct perf_change *change);

// How many records it says were lost.
uint64_t perf_record_lost(const struct perf_record *record);

// Sets all but the stack words. `sp` is that register's number.
void perf_fields_snapshot(const struct perf_fields *fields, uint64_t register_mask, unsigned sp,
                          struct snapshot *snapshot);
