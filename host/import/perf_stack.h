// Takes the stack out of one of perf's samples, without the application's data.
#pragma once

#include "host/base/architecture.h"
#include "host/import/perf_events.h"
#include "proto/codec_import.h"
#include "proto/scrub.h"

struct perf_stack {
    struct sample sample;
    struct imported_sample imported;
    struct stack_word words[SCRUB_MAX_WORDS];
    uint8_t swapped[SNAPSHOT_MAX_STACK_BYTES];
};

// Sets the frames and the snapshot. `mode` is the record's CPU mode. `arch` may be NULL.
void perf_stack_read(struct perf_stack *stack, const struct perf_sample *sample, unsigned mode,
                     const struct architecture *arch, const struct address_space *code);
