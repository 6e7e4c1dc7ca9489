// The events of a batch that a test fills in by hand.
#pragma once

#include <glib.h>

#include "proto/wire.pb-c.h"

// Of a process's first thread. `events` must free it.
static inline Pb__Event *made_events_add(GPtrArray *events, Pb__Event__Kind kind, uint32_t pid,
                                         uint32_t parent_pid)
{
    Pb__Event *event = g_new(Pb__Event, 1);
    pb__event__init(event);
    event->kind = kind;
    event->pid = event->tid = pid;
    event->parent_pid = event->parent_tid = parent_pid;
    g_ptr_array_add(events, event);
    return event;
}

static inline Pb__Batch made_events_batch(const GPtrArray *events)
{
    Pb__Batch batch = PB__BATCH__INIT;
    batch.events = (Pb__Event **)events->pdata;
    batch.n_events = events->len;
    return batch;
}
