// The probe's side of the shared memory: attaching, and writing records. No wait here is unbounded,
// and none is repeated while the agent makes no progress.
//
// While it tracks the heap, the probe makes no system call in the usual course, and asks the agent
// before any other, since the application may have confined itself unseen.
#pragma once

#include "agent/probe/machine.h"
#include "agent/probe/shared.h"
#include "agent/probe/system.h"

// A process's own: a child of fork gets another.
struct link {
    struct probe_shared *shared;
    uint32_t ring_bytes;
    long pid, first_tid;
    uintptr_t first_thread; // which attached. After a raw clone, the C library has its ID wrong.
    uint32_t spins;         // that take SPIN_MS
    bool starves_agent;     // spinning has failed, as it does at real-time priority on one CPU
    uint32_t stalled_tail;  // plus 1: where the agent was when it last failed to move
    struct heap *heap;      // NULL unless allocations are tracked
};

struct link_root {
    struct link *volatile ready;
    volatile uint32_t state;
};

extern struct link_root *link_root;

struct link *link_attach(void);

// NULL if there is no agent.
static inline struct link *link_get(void)
{
    struct link *link = (link_root ? link_root->ready : NULL) ?: link_attach();
    return link && link->shared->mode ? link : NULL;
}

// The same, unless that is not what is being recorded now.
static inline struct link *link_for(enum probe_mode subject)
{
    struct link *link = link_get();
    return link && (link->shared->mode & (subject | PROBE_PAUSED)) == subject ? link : NULL;
}

struct message {
    enum trace_kind kind;
    unsigned count;
    uint64_t values[PROBE_MAX_VALUES];
    const char *text; // may be NULL
    bool with_stack;
    bool is_awaited; // return only when the agent has acted on it
};

// A record that finds no room is counted as dropped.
void link_send(struct link *link, const struct message *message);

// How much of the calling thread's stack a message would hold at most, from this address up.
size_t link_stack_bytes_from(const struct link *link, uintptr_t addr);

// Has the agent look whether this thread is confined, so that system_is_confined is up to date.
void link_ask(struct link *link);

// Whether the process has more filters than the agent, without asking that.
bool link_finds_confinement(void);

// Memory that the probe has touched, and that must not count as the application's.
void link_own(struct link *link, size_t size_bytes);

// For attaching.
#define LINK_PATIENCE_NS UINT64_C(2000000000)

// Kept for children of fork, since a program may clear its environment.
extern char link_setting[PROBE_SETTING_BYTES];

// With a descriptor, or else -1. Returns minus the errno on failure.
long link_send_datagram(int fd);

uint32_t link_count_spins(const struct probe_shared *shared);
size_t link_text_bytes(const char *text);
