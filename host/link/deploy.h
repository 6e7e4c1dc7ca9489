// Turns a stream to a shell into a stream to an agent.
#pragma once

#include "host/link/stream/options.h"
#include "host/link/stream/waiter.h"

enum deploy_result {
    DEPLOY_STARTED,   // the next byte to be read is the agent's first
    DEPLOY_FAILED,    // `error` says why
    DEPLOY_ENDED,     // the stream ended; only the transport knows why
    DEPLOY_TIMED_OUT, // no progress within the waiter's limit
};

// Detects the architecture, finds or uploads the agent and starts it. `fd` is a non-blocking socket
// to a POSIX shell's standard input and output. `name` is the target's, for notices.
enum deploy_result deploy_agent(int fd, const char *name, const struct link_options *options,
                                struct waiter *waiter, GError **error);
