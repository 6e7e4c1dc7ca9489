// The sampled processes and threads. Each change is also written to the batch, so that the host
// can keep the same tables.
#pragma once

#include "agent/record/cpu_time.h"
#include "agent/record/files.h"
#include "agent/record/jit_names.h"
#include "proto/scrub.h"

// What the host has been told of a thread's state.
enum thread_state {
    THREAD_UNTOLD, // it may be blocked, at a place that the host does not know
    THREAD_RUNNING,
    THREAD_READY,
    THREAD_LOCATED, // the host has the stack with which it blocks
};

// Kept with a thread for those who follow it. All zeros at first, and in each new segment.
struct thread_notes {
    enum thread_state state;
    // Its last TRACE_RUN, TRACE_BLOCK or TRACE_PREEMPT, or 0, and the first's value. They last.
    uint32_t last_change, last_cpu;
    uint32_t own_tid;                    // in its own PID namespace, once that was needed
    uint64_t futex_addr;                 // at which it is about to block, or 0
    bool knows_call;                     // so that /proc need not be asked for that
    uint64_t rss_bytes;                  // as last reported
    uint64_t affinity_ns, affinity_hash; // when it was last read, and what it was
    size_t plain_mappings; // how many its process had when it was found to be neither Go nor Python
    uint32_t failed_walks; // in a row
    struct scrub_ceiling ceiling;
};

// The largest resident size of a thread's process, and the probe's part in it.
struct resident_peak {
    uint64_t bytes, own_bytes;
    uint64_t last_own_bytes; // at the last reading
};

// A thread that starts during an attach may inherit perf events and be given its own as well. Of
// each kind only one counts: that which was opened on the thread named here, or 0 until it is
// known.
enum thread_claim {
    CLAIM_SAMPLES,
    CLAIM_BACKUP,
    CLAIM_FAULTS,
    CLAIM_TRACEPOINTS,
    CLAIM_TRACEPOINT_STACKS,
    CLAIM_IO,
    CLAIM_HEAP,
    CLAIM_HEAP_STACKS,
    CLAIM_NONE,
};

// What the sampling clocks keep with a thread. It lasts through an exec.
struct thread_clock {
    uint32_t claims[CLAIM_NONE];
    uint64_t sampled_faults;      // by the events that it has inherited
    uint32_t owner;               // whose clocks it has, as their index; at first its parent's
    uint64_t base_ns;             // its CPU time when it got them,
    uint64_t weighed_ns;          // at its last sample,
    uint64_t slept_ns;            // and when it last went to sleep
    uint64_t entered_ns, left_ns; // when it last got a CPU, and lost one
    uint32_t blocks;              // how often it has gone to sleep
    bool is_runnable;             // as far as the records have been read
    bool has_forked;
    bool wants_chains; // its samples should have a `user_chain`
};

// Where the copies of a stack last ended. See stack_gaps.h.
struct stack_gap {
    uintptr_t stack_addr, addr; // the first is the stack's start
    struct buffer rest;
    uint64_t read_ns;
    unsigned touches, sightings;
};

// Valid until tasks_purge.
struct thread {
    struct thread *next;
    struct process *process;
    struct task_id id;
    bool ended;
    bool was_born; // during the run, so that all its CPU time is known
    enum thread_role role;
    bool has_switch_stacks;   // of its own, as a waker
    uint64_t timer_offset_ns; // from the monotonic clock to that of the timer that last woke it
    struct cpu_time cpu;
    struct thread_clock clock;
    struct thread_notes notes;
    struct resident_peak peak;
    struct stack_gap gap;
    uint32_t switch_count;      // as far as their stacks tell
    uint64_t switch_place;      // tells apart the places at which it loses the CPU; 0 is unknown
    struct cycle_watch *cycles; // for -trigger late, or NULL. It is freed with the thread.
    char name[TASK_NAME_BYTES];
};

struct tasks;

// With `owns_python_maps`, it was the agent that asked Python to write them.
struct tasks *tasks_new(struct batch *batch, struct files *files, bool owns_python_maps);
void tasks_free(struct tasks *tasks);

void tasks_fork(struct tasks *tasks, uint64_t time_ns, struct task_id child, struct task_id parent);
void tasks_exec(struct tasks *tasks, uint64_t time_ns, uint32_t pid, const char *name);
void tasks_rename(struct tasks *tasks, uint64_t time_ns, struct task_id id, const char *name);
void tasks_exit(struct tasks *tasks, uint64_t time_ns, struct task_id id);
void tasks_map(struct tasks *tasks, const struct mapped_file *mapped, uint64_t file_offset);

// The thread that has this number, or last had it. NULL if none is known.
struct thread *tasks_find(const struct tasks *tasks, uint32_t tid);

// The same, but a thread that was not announced is read from /proc.
struct thread *tasks_discover(struct tasks *tasks, struct task_id id);

// And for one that is known to be new, whoever had its number before.
void tasks_discover_new(struct tasks *tasks, struct task_id id);

// Adds the mappings in /proc that are new.
void tasks_read_mappings(struct tasks *tasks, uint32_t pid);

const struct address_space *tasks_code(const struct thread *thread);
struct jit_names **tasks_jit_names(const struct thread *thread);

// Its process is none of the application's, so its files are not the agent's to remove.
void tasks_disown(const struct thread *thread);

// Whether any thread of its process has not ended.
bool tasks_has_living(const struct thread *thread);

// Says once that a thread's process was found in /proc, and not seen to start.
bool tasks_take_found(const struct thread *thread);

typedef void tasks_visitor(void *context, struct thread *thread);

// Visits the threads that have not ended, or one such thread of each process.
void tasks_each(struct tasks *tasks, tasks_visitor *visit, void *context);
void tasks_each_process(struct tasks *tasks, tasks_visitor *visit, void *context);

// As cpu_time_charge.
void tasks_charge(struct tasks *tasks, struct thread *thread, uint64_t cpu_ns, uint64_t begin_ns,
                  uint64_t end_ns);

// What has been charged to all threads but bystanders.
uint64_t tasks_chosen_cpu_ns(const struct tasks *tasks);

// Reports the CPU time of the threads for which that is due at `now_ns`, or with 0 of all.
void tasks_tell_cpu_time(struct tasks *tasks, uint64_t now_ns);

// At the end, and after lost records: forgets everything, so that each task is read from /proc when
// next seen.
void tasks_forget_all(struct tasks *tasks);

// Forgets the threads that have ended. They linger because records can follow an exit.
void tasks_purge(struct tasks *tasks);

// Writes all that is known, at the start of a segment.
void tasks_restate(struct tasks *tasks);

// Records what JIT compilers have written about their code. It should precede the samples.
void tasks_follow_code(struct tasks *tasks, bool is_last);
