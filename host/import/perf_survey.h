// A first pass over a perf.data file, for all that a recording must say before its samples.
#pragma once

#include "host/base/architecture.h"
#include "host/import/perf_events.h"
#include "proto/address_space.h"
#include "proto/identity.h"

#define PERF_KERNEL_NAME "[kernel.kallsyms]"

struct perf_survey {
    struct perf_events *events;
    const struct architecture *arch; // NULL if a damaged file does not say
    GStringChunk *texts;
    char *machine, *hostname, *kernel, *cpu_model; // "" if unknown
    GPtrArray *argv, *core_types;                  // the second by CPU, where they differ
    uint32_t cpu_count;
    uint64_t memory_bytes, first_ns, last_ns;
    GHashTable *build_ids;  // path -> struct identity
    GHashTable *cache_keys; // of every build ID, wherever it was given
    struct identity kernel_id;
    char *kernel_symbol; // whose address is `kernel_addr`
    uint64_t kernel_addr;
    const char *refusal;
    bool damaged;
};

// Fails if the file uses something that cannot be read. Leaves it rewound.
struct perf_survey *perf_survey_new(struct perf_file *file, GError **error);
void perf_survey_free(struct perf_survey *survey);
DEFINE_OWNED(perf_survey)

// An MMAP or MMAP2 record.
struct perf_mapping {
    uint32_t pid, tid;
    struct mapping range;
    struct identity build_id;
    uint64_t inode;   // 0 if it is not given
    const char *path; // in the record
    bool is_user_code, is_kernel_code;
};

bool perf_mapping_read(const struct perf_record *record, struct perf_mapping *mapping);
