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
