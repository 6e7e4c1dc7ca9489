// The kinds of data that the agent can record. agent/source_table.c lists them.
#pragma once

#include "agent/process/scope.h"
#include "agent/sources/probes.h"
#include "proto/format.h"

enum {
    POLL_IDLE_MS = 1000
};

// The small agent is linked without the rarer sources, which makes a first upload quicker.
extern const bool source_table_is_whole;

// Whether the run has any of these. The linker then drops from the small agent what it cannot need.
static inline bool source_is_on(const Pb__Start *start, unsigned sources)
{
    return start->sources & sources & (source_table_is_whole ? ~0u : ~(unsigned)AGENT_RARER);
}

struct poll_context {
    const Pb__Start *start;
    struct recorder *recorder;
    struct probes *probes; // may be NULL
    const struct scope *scope;
    const Pb__Started *started;
    bool is_paused, is_last;
    bool is_boundary; // sampling is about to begin, pause, resume or end
};

// A source that the main loop reads. Its state is all zeros at first.
struct polled_kind {
    size_t state_bytes;
    bool precedes_samples; // otherwise it is read after each draining of them
    // Records what is due, and returns how many milliseconds may pass until the next call.
    int (*poll)(void *state, const struct poll_context *context);
    // These may be NULL.
    void (*release)(void *state);
    void (*watch)(const void *state, struct poll_set *set);
};

// One of the two is set.
struct source {
    const struct perf_source_kind *perf; // which the perf sampler opens and drains
    const struct polled_kind *polled;
};

enum {
    MAX_SOURCES = 28
};

extern const struct source source_table[MAX_SOURCES]; // the rest is empty
