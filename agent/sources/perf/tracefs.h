// The kernel's tracepoints, as their `format` files in tracefs describe them.
#pragma once

#include "proto/trace.h"

// The folder of events, or -1 with errno.
int tracefs_open(void);

// The ID of an event such as "sched/sched_waking", or 0 if there is none.
unsigned tracefs_id(int fd, const char *event);

struct tracefs_field {
    uint16_t offset, size;
    bool is_signed, is_text;
    bool is_located; // it holds the text's offset and size
};

// Fails unless the event has a number or a text of that name.
bool tracefs_find_field(int fd, const char *event, const char *name, struct tracefs_field *field);

// Appends a hit's fields to a record's values. A signed one is in zigzag form, and a text is the
// record's own.
void tracefs_read_fields(const struct tracefs_field *fields, size_t count, const struct cursor *raw,
                         struct trace_record *hit);
