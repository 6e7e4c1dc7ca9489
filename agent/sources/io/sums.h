// Sums operations by file, thread and place in the code, and sends them once their file is named.
#pragma once

#include "agent/record/time_sum.h"
#include "agent/sources/io/file.h"

struct io_operation_seen {
    uint32_t tid;
    unsigned operation; // enum io_operation
    uint32_t stack;     // its number, or 0. It then also stands for the like ones before it.
    uint32_t device;    // that it read from or wrote to, or 0
    uint64_t site, length_ns, end_ns, bytes, uncached_bytes;
};

// All zeros is empty.
struct io_sums {
    struct buffer files; // those that have any
    uint64_t sent_ns;
};

void io_sums_add(struct io_sums *sums, struct io_file *file, const struct io_operation_seen *seen);

// All records up to `until_ns` have been read. With `follows_links`, the application has the
// agent's view of the file systems.
void io_sums_send(struct io_sums *sums, struct recorder *recorder, uint64_t until_ns, bool is_last,
                  bool follows_links);

void io_sums_release(struct io_sums *sums);
