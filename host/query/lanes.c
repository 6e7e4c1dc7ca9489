#include "host/query/lanes.h"

#include "host/base/pair_map.h"
#include "host/query/select/query_cache.h"
#include "host/query/select/sample_filter.h"
#include "host/query/states.h"

struct filling {
    const struct query *query;
    const struct dimension *by;
    size_t metric_count;
    uint32_t bin_count;
    double bins_per_ns;
    GPtrArray *lanes;
    struct lane **known; // by thread or by frame
    struct pair_map rows;
    struct sample_filter filter;
    int8_t slots[PROFILE_MAX_METRICS]; // plus 1
};

void lanes_divide(struct query *query, uint32_t bin_count)
{
    query->end_ns =
        MIN(query->end_ns ?: INT64_MAX, MAX(profile_end_ns(query->profile), query->begin_ns) + 1);
    query->bin_ns = (query->end_ns - query->begin_ns + bin_count - 1) / bin_count;
}

static struct lane *lane_of(struct filling *filling, const struct profile_sample *sample,
                            uint32_t frame)
{
    struct lane **known =
        &filling->known[filling->by->part == POINT_FRAME ? frame : sample->thread];
    if (*known)
        return *known;
    struct point point = {sample->thread, .frame = frame};
    bool added;
    uint32_t *row =
        pair_map_slot(&filling->rows, filling->by->key(filling->query->profile, &point), 0, &added);
    if (added) {
        struct lane *lane =
            g_malloc0(sizeof *lane + filling->metric_count * filling->bin_count * sizeof(float));
        lane->point = point;
        lane->rank = UINT32_MAX;
        *row = filling->lanes->len;
        g_ptr_array_add(filling->lanes, lane);
    }
    return *known = filling->lanes->pdata[*row];
}

static inline void add_sample(void *context, const struct profile_sample *sample)
{
    struct filling *filling = context;
    const struct sample_filter *sample_filter = &filling->filter;
    const struct query *query = filling->query;
    int slot = filling->slots[sample->metric] - 1;
    // Without a span, [unsampled] has no time of its own.
    if (slot < 0 || !sample_filter_passes(sample_filter, sample) ||
        (!sample->span_ns && sample_filter_is_unsampled(sample_filter, sample)))
        return;
    struct lane *lane = lane_of(filling, sample, sample_filter_frame(sample_filter, sample));
    double length = MAX(sample->span_ns, 1) * filling->bins_per_ns;
    double end = (double)(sample->time_ns - query->begin_ns) * filling->bins_per_ns,
           begin = end - length;
    float *weights = lane->weights + (size_t)slot * filling->bin_count;
    uint32_t bin = CLAMP(begin, 0, filling->bin_count - 1);
    if (begin >= 0 && end <= bin + 1) {
        weights[bin] += sample->weight;
        return;
    }
    for (; bin < filling->bin_count && bin < end; bin++)
        weights[bin] += sample->weight * (MIN(end, bin + 1) - MAX(begin, bin)) / length;
}

static int compare_totals(const void *a, const void *b, void *metric)
{
    double first = (*(struct lane *const *)a)->totals[*(size_t *)metric],
           second = (*(struct lane *const *)b)->totals[*(size_t *)metric];
    return (first < second) - (first > second);
}

static int compare_ranks(const void *a, const void *b)
{
    uint32_t first = (*(struct lane *const *)a)->rank, second = (*(struct lane *const *)b)->rank;
    return (first > second) - (first < second);
}

static void rank(GPtrArray *lanes, size_t metric_count, uint32_t bin_count)
{
    for (size_t metric = metric_count; metric-- > 0;) {
        for (size_t i = 0; i < lanes->len; i++) {
            struct lane *lane = lanes->pdata[i];
            for (uint32_t bin = 0; bin < bin_count; bin++)
                lane->totals[metric] += lane->weights[metric * bin_count + bin];
        }
        g_ptr_array_sort_with_data(lanes, compare_totals, &metric);
        for (uint32_t i = 0; i < lanes->len; i++) {
            struct lane *lane = lanes->pdata[i];
            lane->rank = lane->totals[metric] ? MIN(lane->rank, i) : lane->rank;
        }
    }
    g_ptr_array_sort(lanes, compare_ranks);
}

GPtrArray *lanes_new(const struct query *query, const struct dimension *by, const int *metrics,
                     size_t metric_count, uint32_t bin_count)
{
    const struct profile *profile = query->profile;
    g_autofree struct lane **known =
        g_new0(struct lane *, (by->part == POINT_FRAME ? profile->frames : profile->threads)->len);
    struct filling filling = {query,
                              by,
                              metric_count,
                              bin_count,
                              1.0 / query->bin_ns,
                              g_ptr_array_new_with_free_func(g_free),
                              .known = known,
                              .filter = sample_filter_new(query)};
    for (size_t i = 0; i < metric_count; i++)
        filling.slots[metrics[i]] = i + 1;
    const GArray *samples = query_cache_samples(query);
    for (size_t i = 0; i < samples->len; i++) {
        sample_filter_ahead(&filling.filter, samples, i);
        add_sample(&filling, &g_array_index(samples, struct profile_sample, i));
    }
    states_each_wait(query, WAITS_TO_DRAW, add_sample, &filling);
    sample_filter_release(&filling.filter);
    pair_map_release(&filling.rows);
    rank(filling.lanes, metric_count, bin_count);
    return filling.lanes;
}
