// Brings the files of -download into the result, on a thread, once the application has ended.
#pragma once

#include "host/collect/peers.h"

struct downloads;

// Starts at once. The eventfd `wake_fd` is written to at the end.
struct downloads *downloads_new(const struct plan *plan, struct peer *const *peers, int wake_fd);
void downloads_free(struct downloads *downloads);

bool downloads_done(const struct downloads *downloads);
bool downloads_failed(const struct downloads *downloads);
