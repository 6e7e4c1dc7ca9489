// Waiting while a link opens: within a time limit, and no longer than the user wants to.
#pragma once

#include <glib.h>

#include "host/link/stream/child.h"

// How long an established connection may show no progress while the link opens.
#define STALL_LIMIT_S 30

struct waiter {
    int cancel_fd;       // -1 for none
    struct child *child; // the command that carries the link, or NULL
    gint64 deadline_us;
    unsigned limit_s;
};

enum wait_result {
    WAIT_READY,
    WAIT_TIMED_OUT,
    WAIT_CANCELLED,
};

// Starts a time limit, which covers all waits until the next call.
void waiter_set_limit(struct waiter *waiter, unsigned limit_s);

// Waits for poll events. The limit starts again after the child has asked the user something.
enum wait_result waiter_wait(struct waiter *waiter, int fd, short events);
