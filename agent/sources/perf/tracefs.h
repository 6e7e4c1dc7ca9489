// The kernel's tracepoints, as their `format` files in tracefs describe them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
