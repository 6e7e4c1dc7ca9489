// What the perf sources of I/O share.
#pragma once

#include "agent/sources/io/io.h"
#include "agent/sources/perf/source.h"
#include "agent/sources/perf/tracefs.h"

#define IO_ENTER "raw_syscalls/sys_enter"

struct io_event {
    struct perf_event base;
    unsigned role; // each source has its own
};

// Opens one on each CPU: a tracepoint, or with an `id` of 0 the software event of `attr`. Fails
// with errno.
bool io_events_open(struct perf_source *source, struct perf_event_attr attr, unsigned id,
                    const char *filter, int tid, unsigned role);

// Takes a `long` from the fields of a system call's tracepoint.
int64_t io_events_take_long(struct cursor *in, const struct tracefs_field *id_field);

static inline bool io_is_wanted(const struct perf_context *context)
{
    return context->start->sources & AGENT_IO;
}
