// Finalizes recordings on a thread of its own, while they are being written or afterwards.
#pragma once

#include "host/base/error.h"
#include "host/finalize/tables/modules.h"

struct finalizer;

// Takes over the store. `search_paths` are its own, and are copied.
struct finalizer *finalizer_new(struct store *store, char **search_paths);

// Abandons what is unfinished, once a fetch in progress has returned.
void finalizer_free(struct finalizer *finalizer);
DEFINE_OWNED(finalizer)

// What is done with a recording until it is closed.
enum head_start {
    HEAD_START_NONE,
    HEAD_START_FETCH, // its binaries
    HEAD_START_CONVERT,
};

// Adds a recording, before finalizer_start. Recordings are numbered from 0 in this order.
void finalizer_add(struct finalizer *finalizer, const char *recording_path, struct fetcher fetcher,
                   enum head_start head_start);

void finalizer_start(struct finalizer *finalizer);

// Says that a recording is to be finished with what it holds now, and whether it is `growing`.
void finalizer_close(struct finalizer *finalizer, size_t index, bool growing);

// Becomes readable when every recording is closed and finished.
int finalizer_done_fd(const struct finalizer *finalizer);

// Waits for that, and returns the descriptor of a draft of the profile, which stays the
// finalizer's, or -1.
int finalizer_draft(struct finalizer *finalizer, size_t index, GError **error);

// The places that a recording's collection searched for symbols. Free with g_strfreev.
char **finalizer_search_paths(const char *recording_path);
