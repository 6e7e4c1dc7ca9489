// Turns the signals that concern a collection into readable events.
#pragma once

#include "host/base/autoptr.h"
#include "proto/wire.pb-c.h"

#include <stdbool.h>

struct signals;

// Blocks them, and SIGPIPE, in this thread and the threads that it starts from now on. No
// disposition changes, so a local application inherits the user's.
struct signals *signals_new(void);
void signals_free(struct signals *signals);
DEFINE_OWNED(signals)

int signals_fd(const struct signals *signals);

struct caught_signal {
    Pb__Signal__Name name;
    bool stops;         // rather than being only passed on
    bool reached_group; // the rest of our process group has it too
    bool may_repeat;    // by itself, not because anyone insists
};

bool signals_next(struct signals *signals, struct caught_signal *caught);
