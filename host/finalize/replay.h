// Plays a recording's batches back as events and decoded samples, in the order in which they
// happened, and keeps each process's mappings as they were at that moment.
#pragma once

#include "host/finalize/tables/modules.h"
#include "proto/codec_import.h"
#include "proto/trace.h"

// Executable ones in a process, past which a listener should break off: Linux's usual limit for all
// kinds.
enum {
    REPLAY_MAX_MAPPINGS = 1 << 16
};

struct replay_listener {
    void (*event)(void *context, const Pb__Event *event); // may be NULL
    // `process` has no architecture if there is no unwinder for it. `code` is what it maps.
    void (*sample)(void *context, const Pb__Batch *batch, const struct sample *sample,
                   const struct unwind_process *process, const struct address_space *code);
    void *context;
    // May be NULL. It never gets TRACE_STACK. The record's thread is in `process`, which has no
    // architecture.
    void (*trace)(void *context, const struct trace_record *record,
                  const struct unwind_process *process, const struct address_space *code);
};

struct replay;

// `modules` is borrowed.
struct replay *replay_new(struct modules *modules, const Pb__Hello *hello,
                          struct replay_listener listener);
void replay_free(struct replay *replay);

// During the listener's `sample`: the rest of an imported sample, or NULL for an agent's.
const struct imported_sample *replay_imported(const struct replay *replay);

// Likewise: the sample's TRACE_STACK record, or NULL if it is one of CPU time.
const struct trace_record *replay_role(const struct replay *replay);

size_t replay_mapping_count(const struct replay *replay, uint32_t pid);

// Fails if the batch is malformed, or belongs to a segment that is damaged before it.
bool replay_batch(struct replay *replay, const Pb__Batch *batch);

// Something is missing here: the rest of the segment cannot be decoded. The listener may call
// this too, which ends the batch.
void replay_break(struct replay *replay);
