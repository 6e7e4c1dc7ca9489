// Waiting for a non-blocking libssh call that has asked to be called again.
#pragma once

#include <libssh/libssh.h>

#include "host/link/stream/waiter.h"

enum wait_result session_wait(ssh_session session, struct waiter *waiter);

// libssh's last error as one printable line. The caller frees it.
char *session_error(ssh_session session);
