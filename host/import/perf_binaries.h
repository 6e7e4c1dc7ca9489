// Numbers the files that a perf.data file maps, and finds an identity for each.
#pragma once

#include "host/import/batcher.h"
#include "host/import/perf_survey.h"

struct perf_binaries;

// All arguments are borrowed. The header's search paths are tried for files without a build ID.
// `written` is when the perf.data file was last modified.
struct perf_binaries *perf_binaries_new(const struct perf_survey *survey, const Pb__Header *header,
                                        struct batcher *batcher, struct timespec written);
void perf_binaries_free(struct perf_binaries *binaries);

// The number of a mapping's file, which is announced if it is new. 0 is anonymous memory.
uint32_t perf_binaries_number(struct perf_binaries *binaries, const struct perf_mapping *mapping);

// Says that a sample has an address in the file.
void perf_binaries_use(struct perf_binaries *binaries, uint32_t number);

// A warning about the files in use that were taken by path or refused, or NULL.
char *perf_binaries_warning(const struct perf_binaries *binaries);
