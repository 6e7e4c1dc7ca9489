// Tells the waits for a disk and those for a timer from the others.
#include "host/finalize/sources/source.h"

static const struct machine_event_row events[MACHINE_EVENTS] = {MACHINE_WAIT_ROWS};

static void *snapshot_open(const struct finalize_context *context)
{
    (void)context;
    return NULL;
}

const struct source source_snapshot = {
    .name = "snapshot",
    .needs_cpu = true,
    .needs = (const char *const[]){"waits", "ram", NULL},
    .machine_events = events,
    .open = snapshot_open,
};
