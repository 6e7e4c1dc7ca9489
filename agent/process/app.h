// The application that the agent launches.
#pragma once

#include <sys/types.h>

#include "agent/os/problem.h"
#include "agent/process/own_process.h"
#include "proto/wire.pb-c.h"

struct app {
    pid_t pid;   // 0 before the launch
    int gate_fd; // holds the child before exec, and then brings back its failure
    bool exited, killed;
    bool has_orphans;       // that have ended after it, so that their time is not in `cpu_ns`
    int exit_code;          // 128+N after signal N
    uint64_t cpu_ns;        // with all the children that it waited for
    uint64_t reaped_cpu_ns; // the same, with that of the orphans that have ended
};

// A local one shares sonde's terminal, unless it is to outlast a Ctrl-C there.
static inline bool app_has_own_session(const Pb__Start *start)
{
    return start->relay_stdio || start->leaves_running;
}

// Forks a child that waits for app_release. `stdio` is its first three descriptors; with NULL it
// shares the agent's. `default_dir` and `probe_setting` may be NULL.
bool app_fork(struct app *app, const Pb__Start *start, const int *stdio, const char *default_dir,
              const char *probe_setting, const struct inheritance *inheritance,
              struct problem *problem);

// Lets the child exec, and waits until it has.
bool app_release(struct app *app, struct problem *problem);

// Ends a child that was not released.
void app_cancel(struct app *app);

// Collects a process that has ended, which may be the application.
void app_reap(struct app *app, pid_t pid);
