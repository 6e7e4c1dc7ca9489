// One brief stop of a running thread. It is traced only for that moment, so job control, setuid
// programs and debuggers are left alone, and the agent's death harms nothing.
//
// The stop can end a system call that the thread had just entered. A call that then fails with
// EINTR is started again, and a transfer that is cut short is completed. A privileged program that
// the thread starts at that moment is started again. The kernel resumes a sleep by restart_syscall,
// which a seccomp filter may punish, so a confined thread makes its own call again instead.
#pragma once

#include "agent/sources/ptrace/transfer.h"

enum stop_state {
    STOP_NONE,
    STOP_INTERRUPTED,  // it is on its way to a stop
    STOP_LEAVING_EXEC, // which came first
    STOP_RESTARTING,   // a call of a confined thread
    STOP_RESTARTED,
    STOP_ENTERING, // the rest of a transfer
    STOP_TRANSFERRING,
};

// All zeros is no stop.
struct stop {
    enum stop_state state;
    pid_t pid, tid;
    struct tracee after_call; // as the short transfer left it
    struct transfer transfer;
    bool is_hurried;
    bool is_spared; // or its second exec could be caught too. After that one, it cannot be traced.
};

bool stop_begin(struct stop *stop, pid_t pid, pid_t tid);

// Advances without blocking. Calls `look` once, if the thread stops as asked. The exit of
// `own_child` is left for its reaper.
void stop_work(struct stop *stop, pid_t own_child,
               void (*look)(void *context, const struct tracee *tracee), void *context);

// Makes a transfer that is being completed return with what it has.
void stop_hurry(struct stop *stop);
