#include "agent/sources/io/events.h"

#include <errno.h>

bool io_events_open(struct perf_source *source, struct perf_event_attr attr, unsigned id,
                    const char *filter, int tid, unsigned role)
{
    attr.exclude_kernel = 0;
    PERF_EACH_CPU (cpu, source->context) {
        struct io_event *event =
            id ? perf_source_add_tracepoint(source, &attr, id, filter, tid, *cpu)
               : perf_source_add(source, &attr, tid, *cpu);
        if (event)
            event->role = role;
        else if (errno != ENODEV)
            return false;
    }
    return true;
}

int64_t io_events_take_long(struct cursor *in, const struct tracefs_field *id_field)
{
    if (id_field->size == 8)
        return perf_take_u64(in);
    return (int32_t)cursor_uint(in, 4);
}
