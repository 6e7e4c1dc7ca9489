// Pauses, resumes and stops a running collection: by its plan's limits and by `sonde command`.
#pragma once

#include "host/collect/peers.h"

struct steering;

// Both are borrowed.
struct steering *steering_new(const struct plan *plan, struct peer *const *peers);
void steering_free(struct steering *steering);

// Readable when a command may have come. It may be -1.
int steering_fd(const struct steering *steering);

// Returns the seconds until a limit is due, or infinity.
double steering_work(struct steering *steering, double elapsed_s, bool fd_ready);
