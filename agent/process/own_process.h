// What the agent changes in its own process, and must give back to the application as it was.
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "agent/os/problem.h"
#include "proto/wire.pb-c.h"

struct inheritance {
    sigset_t signal_mask;
    struct sigaction child_action;
    struct rlimit open_files;
};

// Blocks the signals that concern us and raises the limit on descriptors. Returns a signalfd.
int own_process_begin(struct inheritance *inheritance);

// In the application, before its exec.
void own_process_undo(const struct inheritance *inheritance);

// Sets the agent's CPUs and priority. After the application is forked, which keeps its own.
bool own_process_schedule(const Pb__Start *start, struct problem *problem);

// For an agent that has fallen behind: takes the lowest real-time priority if it may, unless the
// user chose one. No nice value gets it a CPU in time among hundreds of busy threads.
void own_process_hurry(const Pb__Start *start);

// For an agent that must run when its timer is due, and not when the application makes room.
void own_process_wake_promptly(const Pb__Start *start);
