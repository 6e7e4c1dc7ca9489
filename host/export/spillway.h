// Takes the beginning of a long report or export while the rest is still being written.
#pragma once

#include <glib.h>

enum {
    SPILL_BYTES = 64 << 10
};

struct spillway {
    void (*take)(void *context, const GString *text); // may be NULL
    void *context;
};

// Passes on what `out` holds if that is long. Call it before adding more, so that the end stays.
static inline void spillway_drain(const struct spillway *spillway, GString *out)
{
    if (!spillway->take || out->len < SPILL_BYTES)
        return;
    spillway->take(spillway->context, out);
    g_string_truncate(out, 0);
}
