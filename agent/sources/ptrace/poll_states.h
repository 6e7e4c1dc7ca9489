// Estimates threads' states where the kernel reports no context switches: what /proc says at one
// tick is taken to hold until the next.
#pragma once

#include "agent/sources/ptrace/task_scan.h"

// After the task scan has read every thread.
void poll_states(struct task_scan *task_scan, uint64_t tick_ns, size_t stack_bytes);
