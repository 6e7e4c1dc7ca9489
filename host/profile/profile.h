// One or more finalized profiles, merged into tables in memory. Rows refer to each other by index,
// and every index has been checked.
#pragma once

#include "host/base/autoptr.h"
#include "host/base/error.h"
#include "proto/format.h"
#include "proto/profile.pb-c.h"

enum {
    TAG_KINDS = PB__TAGS__KIND__INTERRUPT + 1,
};

struct metric {
    const char *name;
    Pb__Metric__Unit unit;
    const char *unavailable; // why no recording has it, or NULL
    bool leads, is_minor;
    uint32_t noise_percent; // 0: by its count of samples
    bool is_unplaced;
    uint32_t missed_percent;
    bool is_of_machine;
    const char *lacking_cores; // the types that could not count it, or NULL
};

// Whether it counts events that are sampled, as a hardware counter's are.
static inline bool metric_is_counter(const struct metric *metric)
{
    return metric->unit == PB__METRIC__UNIT__COUNT && !metric->noise_percent;
}

static inline const char *metric_unit_name(const struct metric *metric)
{
    static const char *const names[] = {"nanoseconds", "bytes", "count"};
    return names[metric->unit];
}

// One recording. Times here and below count from the start of the earliest.
struct profile_target {
    Pb__Target *facts; // a trigger's stack is one of the merged table
    const char *name;
    uint32_t machine; // the first recording of this name
    int64_t start_ns, end_ns;
    GArray *pauses;        // of struct span, from `start_ns`
    struct states *states; // of its threads, or NULL
};

struct profile_process {
    uint32_t target, pid;
    const char *name;
    bool is_bystander, is_sonde, is_kernel, was_started,
        is_replaced;    // see Process in profile.proto
    uint32_t parent;    // plus 1
    uint32_t lineage;   // see lineage.h
    uint32_t first_row; // in an earlier window of a flight recorder, or else its own
    bool is_prelude;    // it is only the part of a new process before its exec
};

// Row 0 is the root of all, and a parent stands before its children.
struct profile_lineage {
    uint32_t parent;
    const char *name;
};

struct profile_thread {
    uint32_t process, tid;
    const char *name;
    bool continues; // an earlier row, from before an exec
    int64_t start_ns, end_ns;
    int64_t deadline_ns; // from a trigger, or 0
    uint32_t first_row;  // as for a process
};

struct profile_module {
    const char *name, *path, *problem;
    const char *identity; // as hexadecimal digits
    bool identity_is_hash, is_kernel;
    bool is_system; // the kernel, or a language's runtime
    Pb__Module__Symbols symbols;
    uint32_t target; // the first that ran it
};

// Shared by the targets and builds that have it, as far as it is known to be the same.
struct profile_function {
    const char *name, *full_name;
    uint32_t module, source_file;
    uint64_t start_addr;
    bool is_system; // by its module, or as a standard library's template
};

// A function, and a place in it.
struct profile_frame {
    uint64_t addr;
    uint32_t function, module, source_file, line;
    bool is_inlined; // into the next frame
    bool guessed;    // as a caller, it was found by reading code, not from unwind tables
};

// The frames of one address: innermost inlined function first, real function last.
struct profile_location {
    uint32_t first_frame, frame_count;
};

// Row 0 is the empty stack, and a caller stands before its callees.
struct profile_stack {
    uint32_t caller, location;
};

// Row 0 is none. No two are equal.
struct profile_label {
    const char *name, *detail;
};

// Row 0 has none.
struct profile_tags {
    uint32_t labels[TAG_KINDS];
};

// See Journal in profile.proto.
struct profile_entry {
    int64_t time_ns;
    uint64_t value;
    uint32_t thread, label;
    Pb__Journal__Kind kind;
    uint32_t cpu; // plus 1
};

struct profile_sample {
    int64_t time_ns;
    int64_t span_ns; // its weight is spread over this much time before it
    uint64_t weight;
    uint32_t thread, stack, tags;
    uint16_t cpu; // plus 1; 0 is unknown
    uint16_t metric;
};

// What queries have worked out.
struct profile_cache {
    void *data;
    GDestroyNotify free;
};

// Equal strings in a profile have the same address.
struct profile {
    GArray *metrics, *targets, *processes, *threads, *modules, *functions, *frames, *locations,
        *stacks, *samples, *labels, *tags, *journal;
    GArray *bystander_samples, *lineages;
    uint32_t lead;           // the metric that ranks, unless a query names another
    GPtrArray *source_files; // row 0 is "", for unknown
    GPtrArray *result_paths; // NULL-terminated; for its reader to fill in
    GStringChunk *texts;
    int64_t start_wall_ns;
    bool lacks_recordings; // one could not be read at all
    struct merge *merge;
    struct profile_cache *cache; // so nothing may be merged in after a query
};

#define PROFILE_TABLE(table, type, row)                                                            \
    static inline const struct type *profile_##row(const struct profile *profile, uint32_t index)  \
    {                                                                                              \
        return &g_array_index(profile->table, struct type, index);                                 \
    }

PROFILE_TABLE(metrics, metric, metric)
PROFILE_TABLE(targets, profile_target, target)
PROFILE_TABLE(processes, profile_process, process)
PROFILE_TABLE(lineages, profile_lineage, lineage)
PROFILE_TABLE(threads, profile_thread, thread)
PROFILE_TABLE(modules, profile_module, module)
PROFILE_TABLE(functions, profile_function, function)
PROFILE_TABLE(frames, profile_frame, frame)
PROFILE_TABLE(locations, profile_location, location)
PROFILE_TABLE(stacks, profile_stack, stack)
PROFILE_TABLE(samples, profile_sample, sample)
PROFILE_TABLE(labels, profile_label, label)
PROFILE_TABLE(tags, profile_tags, tags)
PROFILE_TABLE(journal, profile_entry, entry)

static inline const struct profile_target *profile_target_of(const struct profile *profile,
                                                             uint32_t thread)
{
    return profile_target(
        profile, profile_process(profile, profile_thread(profile, thread)->process)->target);
}

static inline const struct profile_process *profile_process_of(const struct profile *profile,
                                                               uint32_t thread)
{
    return profile_process(profile, profile_thread(profile, thread)->process);
}

// The application's, each once.
size_t profile_count_threads(const struct profile *profile);

// Whether another tool took its samples.
static inline bool profile_is_imported(const Pb__Target *target)
{
    return g_str_equal(target->sampler, "perf record");
}

// Whether the ptrace sampler stood in for perf events.
static inline bool profile_is_polled(const Pb__Target *target)
{
    return g_str_equal(target->sampler, "ptrace");
}

// Whether a clock sampled its CPU time.
static inline bool profile_samples_cpu(const Pb__Target *target)
{
    bool is_of_io = target->n_sources && g_str_equal(target->sources[0], "io");
    for (size_t i = 1; i < target->n_sources; i++)
        is_of_io &= !g_str_equal(target->sources[i], "cpu");
    return !target->memory && !g_str_equal(target->sampler, SAMPLER_NONE) &&
           (!is_of_io || target->threading);
}

// Whether it is a flight recorder's, with a window or without.
static inline bool profile_has_window(const struct profile_target *target)
{
    return target->facts->recorder && target->facts->recorder->window_count;
}

static inline bool profile_awaits_window(const struct profile_target *target)
{
    return target->facts->recorder && !target->facts->recorder->window_count;
}

// Whether it is the far side of an offload run.
static inline bool profile_observes(const struct profile_target *target)
{
    return target->facts->offload && !target->facts->launched;
}

struct profile *profile_new(void);
void profile_free(struct profile *profile);
DEFINE_OWNED(profile)

// Merges in the profile stored at `fd`. The error does not name the file, and leaves the profile
// fit only for freeing.
bool profile_read(struct profile *profile, int fd, GError **error);

// The index of the metric with this name, or -1.
int profile_find_metric(const struct profile *profile, const char *name);

// Orders the journal's entries by time.
int profile_compare_entries(const void *a, const void *b);

// The last moment that anything in it refers to.
int64_t profile_end_ns(const struct profile *profile);

// Whether no recording was cut short or damaged.
bool profile_is_complete(const struct profile *profile);

// The status of the application that failed first, or 0, or -1 if none is known to have exited.
int profile_exit_code(const struct profile *profile);

// Of all its machines.
uint64_t profile_cpu_count(const struct profile *profile);

// Adds the spans in which a target was recorded.
void profile_add_run(GArray *spans, const struct profile_target *target, bool without_pauses);

// When a machine was being sampled. It is named by the first of its recordings.
GArray *profile_sampled_spans(const struct profile *profile, uint32_t machine);

// Whether a stack stands for weight that was counted but not sampled.
bool profile_is_unsampled(const struct profile *profile, uint32_t stack);

// The innermost function of a stack that is not inlined.
const struct profile_function *profile_function_at(const struct profile *profile, uint32_t stack);

// "sonde report NAME", with the -r that makes it read this profile.
char *profile_report_command(const struct profile *profile, const char *name);
