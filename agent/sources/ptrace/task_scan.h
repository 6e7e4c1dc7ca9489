// Follows processes, threads and their CPU time by reading /proc, where no perf event reports them.
#pragma once

#include "agent/os/procfs.h"
#include "agent/sources/ptrace/stop.h"
#include "agent/sources/sampler.h"

struct watched {
    struct task_id id;
    bool is_introduced; // otherwise only its state is known yet
    struct procfs_stat stat;
    uint64_t cpu_ns, charged_ns;      // and when that was read
    uint64_t ran_ns;                  // when it was last seen to have used any
    uint64_t mapped_vsize, mapped_ns; // when it last had its process's mappings read
    struct stop stop;
    bool is_due;                 // for a sample, during a stop that goes on
    uint64_t tick_ns, waited_ns; // when the stop began
    uint64_t told_cpu_ns, told_waited_ns, told_faults;
};

struct task_scan {
    struct sampler_setup setup;
    struct buffer threads;         // of struct watched
    struct buffer pids;            // of the whole machine, as last seen
    uint32_t last_pid, unborn_pid; // the newest, and one that was not yet to be seen then
    uint64_t searched_ns;
};

void task_scan_open(struct task_scan *task_scan, const struct sampler_setup *setup);
void task_scan_release(struct task_scan *task_scan);

// Forgets the threads that have ended. Now and then it also searches all of /proc for new ones.
void task_scan_update(struct task_scan *task_scan);
// Tells of the threads that were found to have ended, and forgets them.
void task_scan_drop_ended(struct task_scan *task_scan, uint64_t now_ns);

// Finds the threads that have begun since the last call, and calls `meet` for each as soon as it
// is known to be wanted. That may be NULL.
void task_scan_meet_new(struct task_scan *task_scan,
                        void (*meet)(void *context, struct watched *thread), void *context);

// Learns the rest about a new thread, and tells the host. Fails if it has ended.
bool task_scan_introduce(struct task_scan *task_scan, struct watched *thread);

// Reads a thread's state, and charges it its CPU time if that `counts`. Fails if it has ended.
bool task_scan_read(struct task_scan *task_scan, struct watched *thread, bool counts);

// Brings a sampled thread's CPU time and mappings up to date. Fails if it has just called exec.
bool task_scan_refresh(struct task_scan *task_scan, struct watched *thread);
