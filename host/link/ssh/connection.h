// An SSH connection, from ssh_config to an open channel.
#pragma once

#include <libssh/libssh.h>

#include "host/link/stream/options.h"
#include "host/link/stream/waiter.h"

struct connection {
    ssh_session session; // non-blocking
    ssh_channel channel;
    struct waiter waiter; // its child is the proxy, which the connection owns
    unsigned stall_limit_s;
    bool batch_mode; // ssh_config forbids questions
};

// Connects, checks the host key, logs in and opens a session channel.
struct connection *connection_open(const struct target *target, const struct link_options *options,
                                   GError **error);
void connection_free(struct connection *connection);
DEFINE_OWNED(connection)
