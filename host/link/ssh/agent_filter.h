// Stands between libssh and ssh-agent, and hides all of the agent's keys but some. libssh itself
// would show each of them to the server.
#pragma once

#include <glib.h>

#include "host/base/autoptr.h"

struct agent_filter;

// Takes over `keys`, the public keys in base64. `*fd` then speaks as the agent at `path` does, and
// is the caller's to close. NULL if that agent cannot be reached.
struct agent_filter *agent_filter_new(const char *path, GPtrArray *keys, int *fd);
void agent_filter_free(struct agent_filter *filter);
DEFINE_OWNED(agent_filter)
