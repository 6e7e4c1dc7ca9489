// The value of -t: which machine, how to reach it, and where the application runs.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "host/base/autoptr.h"

enum target_transport {
    TARGET_LOCAL,
    TARGET_SSH,
    TARGET_EXEC,
};

struct target {
    enum target_transport transport;
    bool host_launch; // offload mode: the application runs on the host
    char *name;       // for reports and messages: "local", the host as typed, or "exec:COMMAND"
    char *user;       // SSH; NULL leaves it to ssh_config
    char *host;       // SSH
    unsigned port;    // SSH; 0 leaves it to ssh_config
    char *command;    // exec
};

// NULL means the local machine. A malformed `text` is a usage error. The user and host of the
// result are safe as words of a shell command and never look like options.
struct target *target_parse(const char *text, GError **error);
void target_free(struct target *target);
DEFINE_OWNED(target)
