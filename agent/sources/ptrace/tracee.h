// A thread that ptrace has stopped: its registers, its memory, and the system call that it was in.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "agent/arch/arch.h"
#include "proto/snapshot.h"

// The kernel's own errnos for a call that is to be started again, which a tracer sees.
enum {
    FIRST_RESTART_CODE = 512,
    LAST_RESTART_CODE = 516,
};

struct tracee {
    pid_t tid;
    const struct ptrace_layout *layout;
    uint64_t slots[LAYOUT_MAX_SLOTS];
};

// The system call itself, because the C libraries disagree on its types.
long tracee_request(int request, pid_t tid, unsigned long addr, unsigned long data);

bool tracee_load(struct tracee *tracee, pid_t tid);
bool tracee_store(const struct tracee *tracee);

// Returns how many bytes there were.
size_t tracee_read(const struct tracee *tracee, uint64_t addr, void *bytes, size_t size);

// Reads one of its words, or 0 where there is no memory, and moves `*addr` past it.
unsigned long tracee_take_word(const struct tracee *tracee, unsigned long *addr);

// Sets all but the stack words.
void tracee_snapshot(const struct tracee *tracee, struct snapshot *snapshot);

// A system call's result, or minus its errno.
int64_t tracee_result(const struct tracee *tracee);
void tracee_set_result(struct tracee *tracee, int64_t result);

// Whether the stop has woken it from a system call in which it slept. It may have been let go.
bool tracee_was_asleep(struct tracee tracee);

// Where the kernel restarts late, replaces the call at whose entry the thread is stopped.
void tracee_set_call(struct tracee *tracee, int number);

// Makes the PC a system call, by overwriting the code there.
bool tracee_plant_call(struct tracee *tracee);

// Which of the calls of enum call has this number, or CALL_COUNT.
int tracee_find_call(const struct tracee *tracee, unsigned long number);

// If the thread is returning from a system call, makes `slots` what they were just before the call,
// and returns which it is, or CALL_COUNT for any other. Otherwise returns -1.
int tracee_rewind(struct tracee *tracee);
