// Gives profiles of growing recordings again and again, converting only what is new each time.
// It forks, so the process must have no other thread at work.
#pragma once

#include "host/base/error.h"
#include "host/finalize/tables/modules.h"

struct follower;

// Takes over the store, and copies the paths.
struct follower *follower_new(struct store *store, char **search_paths);
void follower_free(struct follower *follower);
DEFINE_OWNED(follower)

// Returns a descriptor, for the caller to close, of the profile of all that the recording now
// holds. Fails with -1.
int follower_draft(struct follower *follower, const char *recording_path, bool growing,
                   GError **error);
