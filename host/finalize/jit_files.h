// Format 1 has what a JIT compiler wrote as bytes: a perf map, or the heads of a jitdump's records.
#pragma once

#include <glib.h>

#include "proto/trace.h"

// The name is NULL if the code is gone, or was moved from `old_addr`.
struct jit_news {
    uint64_t addr, size_bytes, old_addr;
    uint64_t earliest_ns, latest_ns; // it happened between these
    const char *name;
};

// One process's. All zeros at first.
struct jit_files {
    GString *line; // its beginning
    bool has_header, is_big_endian, has_own_clock;
};

void jit_files_release(struct jit_files *files);

// Takes a TRACE_PERF_MAP or a TRACE_JITDUMP. A name lasts only for the call.
void jit_files_read(struct jit_files *files, const struct trace_record *record,
                    void (*take)(void *context, const struct jit_news *news), void *context);
