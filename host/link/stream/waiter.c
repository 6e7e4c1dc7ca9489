#include "host/link/stream/waiter.h"

#include <poll.h>

#include "host/link/stream/sockets.h"

// No descriptor tells when a child stops.
#define CHILD_CHECK_MS 50

void waiter_set_limit(struct waiter *waiter, unsigned limit_s)
{
    waiter->limit_s = limit_s;
    waiter->deadline_us = sockets_deadline_us(limit_s * (gint64)1000);
}

static enum wait_result wait_attending_child(struct waiter *waiter, int fd, short events)
{
    for (;;) {
        int left_ms = sockets_left_ms(waiter->deadline_us);
        if (left_ms == 0)
            return WAIT_TIMED_OUT;
        struct pollfd fds[] = {{.fd = waiter->cancel_fd, .events = POLLIN},
                               {.fd = fd, .events = events}};
        int ready = poll(fds, 2, waiter->child ? MIN(left_ms, CHILD_CHECK_MS) : left_ms);
        if (ready > 0)
            return fds[0].revents ? WAIT_CANCELLED : WAIT_READY;
        if (waiter->child && child_lend_terminal(waiter->child))
            waiter_set_limit(waiter, waiter->limit_s);
    }
}

enum wait_result waiter_wait(struct waiter *waiter, int fd, short events)
{
    enum wait_result result = wait_attending_child(waiter, fd, events);
    if (waiter->child)
        child_reclaim_terminal(waiter->child);
    return result;
}
