// The files that sampled processes map: their numbers, their identities, and a way to read them
// even after they are deleted or replaced.
#pragma once

#include "agent/os/procfs.h"
#include "agent/record/batch.h"

struct files;

// With `embeds_vdso`, batches carry that image, for a host that will not be able to fetch it.
struct files *files_new(bool embeds_vdso);

// Returns the file's number, or 0 for anonymous memory.
uint32_t files_intern(struct files *files, const struct mapped_file *mapped);

// Notes that the current segment refers to a file, so that files_announce describes it.
void files_mention(struct files *files, uint32_t id);
void files_start_segment(struct files *files);

// Whether a file without a build ID is still being hashed, and one short step of that work.
bool files_busy(const struct files *files);
void files_work(struct files *files);

// Adds the newly mentioned files to the batch. One that is still being hashed has no identity.
void files_announce(struct files *files, struct batch *batch);

// Opens a file for reading with pread. Returns -1 with errno on failure.
int files_open(const struct files *files, uint32_t id);
