// Tests samples against a query. Each thread, frame and so on is judged once, since a profile has
// millions of samples.
#pragma once

#include "host/query/select/selection.h"

enum sample_filter_verdict {
    SAMPLE_FILTER_UNJUDGED,
    SAMPLE_FILTER_FAILS,
    SAMPLE_FILTER_PASSES,
};

struct sample_filter {
    const struct query *query;
    int64_t begin_ns, end_ns;
    uint8_t *threads, *cpus, *tags, *frames; // verdicts, or NULL where all pass
    const uint32_t *leaves;                  // from query_cache_leaves
};

struct sample_filter sample_filter_new(const struct query *query);
void sample_filter_release(struct sample_filter *sample_filter);

uint8_t sample_filter_judge(const struct sample_filter *sample_filter,
                            const struct profile_sample *sample, enum point_part part);

static inline uint32_t sample_filter_frame(const struct sample_filter *sample_filter,
                                           const struct profile_sample *sample)
{
    return sample_filter->leaves[sample->stack] >> 1;
}

static inline bool sample_filter_is_unsampled(const struct sample_filter *sample_filter,
                                              const struct profile_sample *sample)
{
    return sample_filter->leaves[sample->stack] & 1;
}

static inline bool sample_filter_part_passes(const struct sample_filter *sample_filter,
                                             uint8_t *verdicts, uint32_t index,
                                             const struct profile_sample *sample,
                                             enum point_part part)
{
    return !verdicts ||
           (verdicts[index]
                ?: (verdicts[index] = sample_filter_judge(sample_filter, sample, part))) ==
               SAMPLE_FILTER_PASSES;
}

static inline bool sample_filter_passes(const struct sample_filter *sample_filter,
                                        const struct profile_sample *sample)
{
    return sample->time_ns - !!sample->span_ns >= sample_filter->begin_ns &&
           sample->time_ns - sample->span_ns < sample_filter->end_ns &&
           sample_filter_part_passes(sample_filter, sample_filter->threads, sample->thread, sample,
                                     POINT_THREAD) &&
           sample_filter_part_passes(sample_filter, sample_filter->cpus, sample->cpu, sample,
                                     POINT_CPU) &&
           sample_filter_part_passes(sample_filter, sample_filter->tags, sample->tags, sample,
                                     POINT_TAGS) &&
           sample_filter_part_passes(sample_filter, sample_filter->frames,
                                     sample_filter_frame(sample_filter, sample), sample,
                                     POINT_FRAME) &&
           !(sample_filter->query->hides_unsampled &&
             sample_filter_is_unsampled(sample_filter, sample));
}

// A sample a little after this one. Tables by stack are too large for the processor's cache.
static inline const struct profile_sample *
sample_filter_ahead(const struct sample_filter *sample_filter, const GArray *samples, size_t index)
{
    const struct profile_sample *ahead =
        &g_array_index(samples, struct profile_sample, MIN(index + 24, samples->len - 1));
    __builtin_prefetch(&sample_filter->leaves[ahead->stack]);
    return ahead;
}
