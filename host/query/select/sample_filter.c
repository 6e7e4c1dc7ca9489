#include "host/query/select/sample_filter.h"

#include "host/query/select/query_cache.h"

struct sample_filter sample_filter_new(const struct query *query)
{
    const struct profile *profile = query->profile;
    enum point_part parts = query->side == SIDE_BOTH ? 0 : POINT_THREAD;
    for (size_t i = 0; i < query->filter_count; i++)
        parts |= query->filters[i].dimension->part;
    return (struct sample_filter){
        query,
        query->begin_ns,
        query->end_ns ?: INT64_MAX,
        .threads = parts & POINT_THREAD ? g_malloc0(profile->threads->len) : NULL,
        .cpus = parts & POINT_CPU ? g_malloc0(UINT16_MAX + 1) : NULL,
        .tags = parts & POINT_TAGS ? g_malloc0(profile->tags->len) : NULL,
        .frames = parts & POINT_FRAME ? g_malloc0(profile->frames->len) : NULL,
        .leaves = query_cache_leaves(query),
    };
}

void sample_filter_release(struct sample_filter *sample_filter)
{
    g_free(sample_filter->threads);
    g_free(sample_filter->cpus);
    g_free(sample_filter->tags);
    g_free(sample_filter->frames);
}

uint8_t sample_filter_judge(const struct sample_filter *sample_filter,
                            const struct profile_sample *sample, enum point_part part)
{
    const struct query *query = sample_filter->query;
    bool is_on_side = part != POINT_THREAD || query->side == SIDE_BOTH ||
                      profile_observes(profile_target_of(query->profile, sample->thread)) ==
                          (query->side == SIDE_TARGETS);
    struct point point = {sample->thread, sample->cpu, sample_filter_frame(sample_filter, sample),
                          0, sample->tags};
    return is_on_side && query_admits(query, &point, part) ? SAMPLE_FILTER_PASSES
                                                           : SAMPLE_FILTER_FAILS;
}

// Made from running sums, so that the parts add up to the whole.
static uint64_t weight_before(const struct profile_sample *sample, int64_t time_ns)
{
    int64_t into_ns = time_ns - (sample->time_ns - sample->span_ns);
    return into_ns >= sample->span_ns
               ? sample->weight
               : (uint64_t)((long double)sample->weight * into_ns / sample->span_ns);
}

struct profile_sample sample_filter_cut(const struct profile_sample *sample, int64_t begin_ns,
                                        int64_t end_ns)
{
    struct profile_sample part = *sample;
    if (begin_ns <= sample->time_ns - sample->span_ns && sample->time_ns <= end_ns)
        return part;
    begin_ns = MAX(begin_ns, sample->time_ns - sample->span_ns);
    part.time_ns = MIN(end_ns, sample->time_ns);
    part.span_ns = part.time_ns - begin_ns;
    part.weight = weight_before(sample, part.time_ns) - weight_before(sample, begin_ns);
    return part;
}
