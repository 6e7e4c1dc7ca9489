// Follows system calls and page faults, and turns them into operations on files.
#pragma once

#include "agent/sources/io/calls.h"
#include "agent/sources/io/process.h"
#include "agent/sources/io/sums.h"

enum {
    IO_BUCKETS = 256,
    IO_ARGUMENTS = 4,
};

// A call or a fault that is under way.
struct io_attempt {
    uint64_t begin_ns; // 0: there is none
    uint64_t site;     // its SP, and a call's number and size
    uint64_t uncached_bytes;
    uint32_t device; // the first that it has reached
    uint32_t stack;  // its number, or 0
};

struct io_thread {
    uint32_t tid;
    enum io_call call;
    uint64_t number, arguments[IO_ARGUMENTS];
    uint64_t mask; // of its words
    struct io_attempt of_call, of_fault;
    struct io_file *files[2]; // that the call reads and writes, or NULL
    char *path;               // that it names, or NULL
    // A major fault waits for its stack, which may come just before its end or just after.
    struct io_file *faulted;
    uint64_t fault_end_ns;
    uint64_t policy_ns; // when it was read
    bool is_real_time, has_worked;
};

// For operations that have no one file.
enum io_stand_in {
    IO_ANY_FILE,
    IO_ANY_SOCKET,
    IO_ALL_FILES,
    IO_ASYNC,
    IO_STAND_INS,
};

struct io {
    struct io_file *stand_ins[IO_STAND_INS];
    struct io_process *processes[IO_BUCKETS];
    struct io_sums sums;
    uint64_t rescheduled_ns; // when a thread's policy was last set
    uint32_t launched_pid;   // until its exec, before which its I/O is the agent's
    uint32_t last_stack;     // its number
    uint64_t stack_debt_ns;  // until when the stacks so far would take, at their greatest rate
    bool has_other_roots;    // so that a path may not mean the same to the agent
};

struct io *io_new(void);
void io_free(struct io *io);

// One that is new is read from /proc.
struct io_process *io_process_of(struct io *io, uint32_t pid);

// It lasts until another thread of its process is first met.
struct io_thread *io_thread_of(struct io_process *process, uint32_t tid);

void io_fork(struct io *io, struct task_id child, uint32_t parent_pid, uint64_t time_ns);
void io_exec(struct io *io, uint32_t pid, uint64_t time_ns);
void io_exit(struct io *io, struct task_id id, bool is_last, uint64_t time_ns);

// Its `call`, `number`, `arguments` and `of_call` are set.
void io_enter(struct io *io, struct io_process *process, struct io_thread *thread);
void io_leave(struct io *io, struct io_process *process, struct io_thread *thread, int64_t result,
              uint64_t time_ns);

// Counts its major fault, if it has one that has ended.
void io_settle_fault(struct io *io, struct io_thread *thread);

// After all records up to a time.
void io_review(struct io *io, uint64_t until_ns);

// Forgets all processes, because their calls will not be seen or were not. With `is_timed`, those
// that are under way count until then.
void io_forget(struct io *io, uint64_t time_ns, bool is_timed);
