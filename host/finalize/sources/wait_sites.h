// What a user stack says about a wait: the call that blocks, and the code that made it.
#pragma once

#include "host/finalize/tables/context.h"

enum wait_kind {
    WAIT_OTHER,
    // These wait on a word in memory.
    WAIT_FUTEX,
    WAIT_MUTEX,
    WAIT_CONDITION,
    WAIT_RWLOCK,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    // These do not, or not on one of the application's.
    WAIT_JOIN,
    WAIT_SLEEP,
    WAIT_POLL,
    WAIT_IO,
    WAIT_CHILD,
    WAIT_SIGNAL,
    WAIT_PAGE_FAULT,
    WAIT_STOPPED,
    WAIT_SPIN, // on a CPU
};

const char *wait_kind_name(enum wait_kind kind);

struct wait_site {
    enum wait_kind kind;
    bool spins;       // if the thread is on a CPU there
    uint32_t stack;   // ending at the blocking call, without the library's insides
    const char *code; // the application's innermost function; lasts as long as the builder
};

struct wait_sites;

struct wait_sites *wait_sites_new(const struct finalize_context *context);
void wait_sites_free(struct wait_sites *sites);

// `stack` is `user`, interned.
struct wait_site wait_sites_find(struct wait_sites *sites, const struct unwind_stack *user,
                                 uint32_t stack);

// By the kernel's functions, once those are named.
enum wait_kind wait_kind_of_kernel_stack(const struct builder *builder, uint32_t stack);
