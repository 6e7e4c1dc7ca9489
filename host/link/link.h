// A byte stream to a running agent, whatever carries it.
#pragma once

#include "host/link/stream/options.h"

struct link;

// Whether the agent is our own child, with our standard streams and process group. This machine's
// is, unless it takes sudo, which closes descriptors: then it is reached as `exec:sh` would be.
bool link_is_direct(const struct target *target, const struct link_options *options);

// Connects, deploys the agent and starts it. Blocks, within time limits. Several links may be
// opened at once from different threads.
//
// A remote agent is started as `DIR/sonde-agent-HASH --serve`, by absolute path in a directory
// private to the user, with the stream as its standard input and output. A direct agent is
// started as `sonde-agent-ARCH --serve-fd N CACHE-DIR`, in our process group, and inherits all our
// inheritable descriptors, environment and limits, because it hands them to the application.
// Under sudo, `--as-invoker` and the login's HOME, USER, LOGNAME, PATH and LD_LIBRARY_PATH, as
// NAME=VALUE, come before the mode.
// Every process that a link starts has no signals blocked and the default action for SIGPIPE.
struct link *link_open(const struct target *target, const struct link_options *options,
                       GError **error);

// Closes the stream, which makes the agent exit, and waits briefly for that.
void link_free(struct link *link);
DEFINE_OWNED(link)

// A non-blocking stream socket, owned by the link. The first byte read from it is the agent's
// first; end of file, ECONNRESET or EPIPE means that the agent or the connection is gone. Send with
// MSG_NOSIGNAL.
int link_fd(const struct link *link);

// After end of file: what is known of the cause, such as the SSH error or the last words on the
// far side's standard error. Never NULL; the caller frees it.
char *link_explain_end(struct link *link);
