// The end of what the far side wrote to its standard error, for messages.
#pragma once

#include <glib.h>

// All zeros is an empty tail. One thread may append while another reads.
struct stderr_tail {
    GMutex lock;
    size_t length;
    char bytes[400];
};

void stderr_tail_append(struct stderr_tail *stderr_tail, const void *bytes, size_t length);

// The last lines as one printable line, or NULL if there are none. The caller frees it.
char *stderr_tail_text(struct stderr_tail *stderr_tail);

// Untrusted bytes as one printable line without a final full stop. The caller frees it.
char *printable_line(const char *bytes, size_t length);
