// The socket under an SSH connection: TCP, or a ProxyCommand or ProxyJump.
#pragma once

#include "host/link/ssh/host_config.h"
#include "host/link/stream/waiter.h"

// Sets `*fd` to a connected close-on-exec socket, and waiter->child to the proxy if there is one.
// The caller owns both.
bool dial(const struct host_config *config, const struct link_options *options,
          struct waiter *waiter, int *fd, GError **error);
