// The agent's main loop: serves one host until the link closes, or a flight recorder without one.
#pragma once

#include <stdbool.h>

#include "proto/wire.pb-c.h"

struct session_options {
    int in_fd, out_fd;
    bool is_local;        // a child of the host, sharing its terminal
    const char *work_dir; // where a run directory may be made
    // In place of a host, whose descriptors are then -1: what to record, and where by default.
    const Pb__Start *plan;
    const char *plan_dir;
    const char *cache_dir; // for the kernel's names, or NULL
};

// Fails if a plan could not be started.
bool session_serve(const struct session_options *options);
