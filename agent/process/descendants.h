// The launched application and its descendants: when the run is over with them, signalling them,
// and naming those that remain. The agent adopts their orphans, so they are exactly the processes
// that descend from it. One that has left the application's session is a daemon, and is never
// signalled.
#pragma once

#include "agent/process/app.h"

enum {
    MAX_SURVIVORS = 16,
    SURVIVOR_BYTES = 40, // "name (pid)"
    MAX_READERS = 64,
};

// Of a pipe that another of them writes to. Its signal waits, or the writer would die of SIGPIPE
// while it saves.
struct reader {
    uint32_t pid;
    int signal, looks;
};

struct descendants {
    struct app app;
    const Pb__Start *start;
    uint64_t start_ticks; // a child from before this is the login's
    uint32_t session, spool_session;
    uint64_t began_ns, exited_ns;
    uint64_t look_ns;             // when /proc is next worth reading
    uint64_t kill_ns, give_up_ns; // 0 is never
    bool is_stopped;              // the run was cut short on purpose
    struct reader readers[MAX_READERS + 1];
    uint64_t readers_ns; // when they are next looked at
    uint32_t followed_pid;
    char followed[SURVIVOR_BYTES]; // the daemon for which the run goes on, or ""
};

// After the application is forked. `start` is borrowed.
void descendants_begin(struct descendants *descendants, const Pb__Start *start,
                       uint32_t spool_session);

// Collects those that have ended, without waiting.
void descendants_reap(struct descendants *descendants);

// Sends all of them `signal`, once, and gives them time to exit. With 0 they are left running. With
// `spares_group`, those in the agent's process group have had it already.
void descendants_stop(struct descendants *descendants, int signal, bool spares_group);

// Whether there is nothing more to wait for. Sends SIGKILL when the user's time for that is up.
bool descendants_is_over(struct descendants *descendants);

struct survivors {
    char names[MAX_SURVIVORS][SURVIVOR_BYTES], *list[MAX_SURVIVORS];
    uint32_t pids[MAX_SURVIVORS];
};

// Returns how many it listed.
size_t descendants_list_survivors(const struct descendants *descendants,
                                  struct survivors *survivors);
