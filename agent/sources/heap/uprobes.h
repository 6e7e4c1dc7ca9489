// One trace event that is made of uprobes on an allocator's entries and return instructions. The
// kernel's return probes are not used: they rewrite the stack, which breaks exceptions and Go.
//
// Defining it changes no process. The kernel sets its breakpoints in those on which it is opened,
// and takes them out when the last descriptor closes, also if the agent is killed.
#pragma once

#include "agent/record/files.h"
#include "agent/sources/perf/tracefs.h"
#include "proto/format.h"
#include "proto/trace_kind.h"

enum {
    UPROBE_FIELDS = 7
};

struct uprobes {
    unsigned id; // 0: it is not defined
    int own_fd;
    uint64_t return_ns; // what a probe on a return instruction costs
    struct tracefs_field fields[UPROBE_FIELDS];
};

struct uprobe_hit {
    enum heap_point kind;
    uint64_t sp, caller;
    uint64_t values[3]; // a call's arguments, the block returned, or a store's address and value
    uint32_t offset;    // in its file, which tells two entries of one kind apart
};

// What this machine or user lacks for uprobes, if anything.
enum heap_gap uprobes_obstacle(void);

// Defines the points of each file that has the code which the host expects. That takes Linux 5.4.
// `gaps` gets, for each of the Start's files, why it has none.
void uprobes_define(struct uprobes *uprobes, const struct files *files, const Pb__Start *start,
                    enum heap_gap *gaps);
void uprobes_remove(struct uprobes *uprobes);

struct uprobe_hit uprobes_read(const struct uprobes *uprobes, const struct cursor *raw);
