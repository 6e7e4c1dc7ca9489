// What a collection leaves on a target: an application that runs on, its output, and its files.
#pragma once

#include <stdbool.h>

#include "host/base/notifier.h"
#include "proto/wire.pb-c.h"

// All zeros is a start.
struct leftovers {
    uint32_t pid; // of the application, or 0
    char *output_path, *run_dir;
    char *survivors;   // their names, or NULL
    bool has_ended;    // so that the agent has said what remains
    bool is_unheeding; // the application had its signal, and did not exit in time
};

void leftovers_release(struct leftovers *leftovers);

void leftovers_take_start(struct leftovers *leftovers, const Pb__Started *started);
void leftovers_take_end(struct leftovers *leftovers, const Pb__End *end, bool was_signalled);

// `where` names the target.
void leftovers_tell(const struct leftovers *leftovers, const char *where,
                    const struct notifier *notifier);
