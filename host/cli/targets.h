// The targets that the command line names, and how to reach them.
#pragma once

#include "host/cli/console.h"
#include "host/link/link.h"
#include "host/request/arguments.h"

struct targets {
    GPtrArray *list; // at least one, with distinct names; in offload mode the local one first
    bool offload;
    struct link_options link;
    char *agent_dirs[3];
};

struct targets *targets_new(const struct arguments *arguments, struct console *console,
                            GError **error);
void targets_free(struct targets *targets);
DEFINE_OWNED(targets)
