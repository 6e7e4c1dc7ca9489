// SSH user authentication.
#pragma once

#include "host/link/ssh/keyring.h"
#include "host/link/stream/waiter.h"

// Tries no password, key files, ssh-agent, keyboard-interactive and a password, until one succeeds.
// The host key must have been verified. The waiter's limit applies to each request.
bool login_run(ssh_session session, const struct host_config *config, struct keyring *keyring,
               const struct link_options *options, struct waiter *waiter, GError **error);
