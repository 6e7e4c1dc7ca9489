// What limits a program, and which analysis to run next.
#pragma once

#include "host/query/query.h"

struct verdict {
    const char *bound_by; // cpu, locks, io, memory, scheduling or nothing
    char *evidence, *command;
};

struct verdict *snapshot_judge(const struct query *query);
void verdict_free(struct verdict *verdict);
DEFINE_OWNED(verdict)
