// What /proc says about tasks that the kernel's records did not describe.
#pragma once

#include "agent/os/problem.h"
#include "proto/buffer.h"

enum {
    TASK_NAME_BYTES = 16
};

struct task_id {
    uint32_t pid, tid;
};

// A mapping as the kernel describes it.
struct mapped_file {
    const char *path;
    uint64_t device, inode;
    uint32_t pid;
    uint64_t runtime_addr, size_bytes;
    uint64_t time_ns;
};

// Makes sure that /proc numbers tasks as the agent does, by mounting one of its own if need be.
// Children that it has forked keep theirs.
bool procfs_adopt(struct problem *problem);

// The thread to ask for what a process's threads share, such as its memory and its files. That is
// the first, unless it has ended before the others.
uint32_t procfs_living_thread(uint32_t pid);

// Leaves "" if the thread is gone.
void procfs_read_name(uint32_t pid, uint32_t tid, char name[TASK_NAME_BYTES]);

// Calls `visit` for each executable mapping, or for all.
void procfs_each_mapping(uint32_t pid, bool with_data,
                         void (*visit)(void *context, const struct mapped_file *mapped,
                                       uint64_t file_offset),
                         void *context);

// The numbers, as uint32_t, of a process's threads, or with 0 of all processes.
struct buffer procfs_list(uint32_t pid);

// The last number of a line in /proc/PID/status, such as "PPid", or 0.
uint32_t procfs_status(uint32_t pid, const char *key);

// Whether any thread of the process still runs.
bool procfs_is_alive(uint32_t pid);

// Whether a process goes by `name`: as the kernel's `own_name`, which is cut short and which the
// process may have changed, or as the base name of its program or of its first argument.
bool procfs_is_named(uint32_t pid, const char *own_name, const char *name);

struct procfs_stat {
    char name[TASK_NAME_BYTES];
    char state;
    bool is_exiting;
    uint32_t parent_pid, group, session, cpu;
    uint64_t faults, ticks, start_ticks, vsize;
    uint64_t major_faults, children_ticks, resident_pages;
    uint32_t thread_count, children_faults; // the second rises with each child that it reaps
    bool is_real_time;
    bool has_exit_signal; // as every orphan has
    uint64_t stack_addr;  // where the main stack starts, or 0 if that is hidden
    uint64_t layout; // of code and stack, which exec changes; 0 if there is none, or it is hidden
};

// A TID of 0 stands for the whole process.
bool procfs_read_stat(uint32_t pid, uint32_t tid, struct procfs_stat *stat);

uint64_t procfs_ticks_ns(uint64_t ticks);

// Tells a task from a later one of the same number. 0 if it is gone.
uint64_t procfs_start_ticks(uint32_t pid);

// The time that a hypervisor has taken from all CPUs since the machine started.
uint64_t procfs_stolen_ns(void);

// The scheduler's count of a thread's CPU time, or 0. For one that is running it lags by up to a
// tick.
uint64_t procfs_scheduler_ns(struct task_id id);

// A thread's CPU time, to the nanosecond where the kernel keeps that, and otherwise from `stat`.
uint64_t procfs_cpu_ns(uint32_t pid, uint32_t tid, const struct procfs_stat *stat);

// The time that a thread has waited for a CPU, up to when it last got one. 0 if that is unknown.
uint64_t procfs_waited_ns(uint32_t pid, uint32_t tid);

static inline bool procfs_is_blocked(const struct procfs_stat *stat)
{
    return stat->state == 'S' || stat->state == 'D' || stat->state == 'T';
}

// A TID of 0 stands for the whole process. Returns the descriptor, or -1.
int procfs_open_thread_file(struct task_id id, const char *name);

// Leaves "" on failure.
bool procfs_read_thread_file(struct task_id id, const char *name, char *text, size_t size);
