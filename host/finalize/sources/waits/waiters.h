// Each thread's way between running, ready and blocked. Every state that ends becomes a row.
#pragma once

#include "host/base/pair_map.h"
#include "host/finalize/sources/source.h"
#include "host/finalize/sources/waits/free_cpus.h"
#include "host/finalize/sources/waits/stack_matching.h"
#include "host/finalize/sources/waits/sync_objects.h"
#include "host/finalize/tables/state_blocks.h"

enum {
    MAX_CPUS = 8192
};

// A stack with which a thread was seen off its CPU.
struct sighting {
    uint64_t begin_ns, end_ns; // 0: there is none
    uint32_t stack;
    struct sync_clues clues;
};

struct waiter {
    struct thread *thread;
    enum thread_state state;
    bool is_gone, takes_cpu, is_forced;
    enum stack_origin origin; // of the stack with which it last left its CPU
    bool is_bystander;        // as of its present state
    uint8_t priority;
    uint32_t timer_us, timer_cpu; // with `waker`; see struct state_row
    uint32_t queue_cpu;           // that it has been waiting for, once that is known; plus 1
    uint64_t since_ns, idle_then_ns, woken_ns;
    uint32_t cpu;     // on which it last ran, plus 1
    uint32_t cpu_set; // to which it is confined
    uint32_t waker;
    uint32_t stack; // where it last ran or waited
    struct sighting at_switch, polled;
    uint32_t waker_row; // plus 1
    GArray *unseen;     // waits whose stacks polling has missed, or NULL
    uint64_t unseen_ns;
};

struct waits {
    const struct finalize_context *context;
    struct wait_sites *sites;
    struct sync_objects *objects;
    struct state_blocks *states;
    uint32_t first_metric;
    int spin_metric;     // -1 if another source has it
    GHashTable *waiters; // by struct thread
    struct pair_map wakers;
    GArray *named_wakers; // pairs of a label and a thread's row
    GArray *held;         // of struct off_cpu
    bool is_sampling;     // only some switches have stacks
    Pb__Threading facts;
    bool is_suspended, has_ready_times;
    bool hides_preemption; // by its version, until a kernel with later patches shows one
    uint32_t unknown;      // a label
    uint32_t cpu_count, counts[STATE_BLOCKED + 1];
    uint64_t epoch_ns, now_ns;
    struct free_cpus *free_cpus;
    uint8_t priorities[MAX_CPUS + 1]; // of the last thread to leave each CPU, by its number plus 1
};

void waiters_free_one(void *waiter);

// Adds the thread if it is new.
struct waiter *waiters_find(struct waits *waits, struct thread *thread);

// Moves the clock of the figures for all CPUs, which never goes back.
void waiters_advance(struct waits *waits, uint64_t time_ns);

// Writes the row of a running thread so far. It goes on running.
void waiters_end_run(struct waits *waits, struct waiter *waiter, uint64_t end_ns);

// Writes no row for a wait or a readiness that ends, since its end is not known.
void waiters_enter(struct waits *waits, struct waiter *waiter, enum thread_state state,
                   uint64_t time_ns);

// For one that has just entered STATE_RUNNING.
void waiters_occupy(struct waits *waits, struct waiter *waiter, uint32_t cpu);

uint32_t waiters_label(const struct waits *waits, const char *name);

// Writes the waits that were held back to be matched with sampled ones.
void waiters_write_held(struct waits *waits);

// Whether the last look at it lies within its present state.
bool waiters_was_polled(const struct waiter *waiter, uint64_t end_ns);

// Polling finds how long a thread was ready, but not when.
void waiters_add_ready_time(struct waits *waits, const struct waiter *waiter,
                            const struct trace_record *record);

// Accounts for the state that ends.
void waiters_change(struct waits *waits, struct waiter *waiter, enum thread_state state,
                    uint64_t time_ns);

// Ends the state of every thread, as at a pause.
void waiters_suspend(struct waits *waits);

// Records of its last switches may follow.
void waiters_end_life(struct waits *waits, struct waiter *waiter, uint64_t time_ns);

void waiters_set_affinity(struct waits *waits, struct waiter *waiter,
                          const struct trace_record *record);
