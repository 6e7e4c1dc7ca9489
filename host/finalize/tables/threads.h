// The profile's rows for processes and threads.
// An exec starts new rows, so that samples keep the name of the program that they were in.
#pragma once

#include "host/finalize/tables/builder.h"
#include "proto/trace.h"
#include "proto/wire.pb-c.h"

struct thread {
    uint32_t row, row_before;    // the second is that before its last exec, if there was one
    const struct thread *parent; // that started it, or NULL
    uint32_t number;             // from 0, for as long as it lives
    bool in_exec;                // no sample has been in the new program yet
    bool is_named;               // by the application, which no later name overrides
    uint32_t task;               // the label of the innermost that it is in
};

struct threads;

struct threads *threads_new(struct builder *builder);
void threads_free(struct threads *threads);

void threads_take_event(struct threads *threads, const Pb__Event *event);

// From now on a process is a bystander, until a TRACE_ROLE says otherwise. `launched_pid` is that
// of a child that has yet to become the application, or 0.
void threads_expect_bystanders(struct threads *threads, uint32_t launched_pid);
void threads_take_role(struct threads *threads, const struct trace_record *record);
bool threads_is_bystander(const struct threads *threads, const struct thread *thread);

// The thread that has this number now. One that was never announced gets a row without a name.
struct thread *threads_find(struct threads *threads, uint32_t tid);

// The same, or NULL.
struct thread *threads_known(const struct threads *threads, uint32_t tid);

// For a record that may come after an exec, and yet lie before it.
uint32_t threads_row_at(const struct threads *threads, const struct thread *thread,
                        uint64_t time_ns);

Pb__Thread *threads_row(const struct threads *threads, const struct thread *thread);
const char *threads_process_name(const struct threads *threads, const struct thread *thread);

// Adds a row beside a thread's for something that is none, such as a device's queue.
uint32_t threads_add_lane(struct threads *threads, const struct thread *owner, const char *name);

// The same for what only the whole machine counts.
uint32_t threads_machine_row(struct threads *threads);

// The same, in a process of its own, for children of the owner's that were never seen.
uint32_t threads_add_children(struct threads *threads, const struct thread *owner,
                              const char *name);

// The thread that has this number, or else a new one of that name in the process.
struct thread *threads_meet(struct threads *threads, uint32_t pid, uint32_t tid, const char *name);

bool threads_knows_process(const struct threads *threads, uint32_t pid);

// Unless its parent is known.
void threads_set_parent(struct threads *threads, const struct thread *child,
                        const struct thread *parent);

Pb__Process *threads_process(const struct threads *threads, const struct thread *thread);

bool threads_exist(const struct threads *threads);

// For what is known only of them all: the one thread's, or else that of an unknown one.
uint32_t threads_sole_row(struct threads *threads);

// The row for what belongs to no thread that is known.
uint32_t threads_unknown_row(struct threads *threads);
