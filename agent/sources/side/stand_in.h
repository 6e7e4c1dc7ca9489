// A brief Python thread has ended before its first sample is seen. For such threads a process gets
// a stand-in, which reads whichever of them holds the interpreter's lock, and deals those readings
// out to their samples.
#pragma once

#include "agent/sources/side/python.h"
#include "agent/sources/side/queue.h"

enum {
    STAND_IN_SITES = 256
};

struct stand_in {
    uint32_t pid;
    const struct process *process; // only to compare
    uint64_t sampled_ns;
    struct side_reader reader;
    struct python_thread python;
    struct side_queue queue;
    // The instructions at which it has made readings. Samples outside the interpreter keep their
    // native stacks, so as much of the readings at their instruction is left out.
    struct stand_in_site {
        uintptr_t instruction_addr;
        uint64_t native_ns;
        unsigned native_share; // of its latest readings
    } sites[STAND_IN_SITES];
};

// `reader.thread` must be one of the process's. The reading stands for `period_ns`.
void stand_in_read(struct stand_in *stand_in, uintptr_t state_addr, uint64_t period_ns);

// The innermost frame that a brief thread's sample is charged to, or 0.
uint32_t stand_in_charge(struct stand_in *stand_in, const struct sample *sample,
                         struct cursor stack, uint64_t weight_ns, uint64_t reach_ns);
