// Turns one recording into its profile, as far as the recording has been written.
#pragma once

#include "host/base/error.h"
#include "host/finalize/tables/modules.h"

// Shared by the conversions of one thread.
struct conversion_tools {
    struct store *store;
    struct unwinder *unwinder;
    char **search_paths; // the store's
};

struct conversion;

// Reads the recording at `in_fd` and writes to `out_fd`. All arguments are borrowed.
struct conversion *conversion_new(int in_fd, int out_fd, struct conversion_tools tools,
                                  struct fetcher fetcher);
void conversion_free(struct conversion *conversion);
DEFINE_OWNED(conversion)

// Converts the next packet. Returns false when there is none, or none yet in a `growing` file.
bool conversion_step(struct conversion *conversion, bool growing);

// Converts the rest and completes the profile. The error does not name the file.
bool conversion_finish(struct conversion *conversion, bool growing, GError **error);
