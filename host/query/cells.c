// Sums the selected samples into cells: the one pass over them that most queries make.
#include "host/base/pair_map.h"
#include "host/query/query.h"
#include "host/query/select/query_cache.h"
#include "host/query/select/sample_filter.h"
#include "host/query/states.h"

// The first cell of a stack, frame or thread. Most have no other, and need no hashing.
struct first {
    uint64_t weight;
    uint32_t count, row; // plus 1
};

struct summing {
    struct sample_filter sample_filter;
    enum point_part parts;
    bool is_simple;        // the anchor alone tells cells apart
    const uint32_t *twins; // for POINT_CALLS
    GArray *cells;
    struct first *firsts;
    struct pair_map rows, tagged_anchors;
};

static inline uint32_t anchor_of(const struct summing *summing, const struct profile_sample *sample)
{
    return summing->parts & POINT_STACK    ? sample->stack
           : summing->twins                ? summing->twins[sample->stack]
           : summing->parts & POINT_FRAME  ? sample_filter_frame(&summing->sample_filter, sample)
           : summing->parts & POINT_THREAD ? sample->thread
                                           : 0;
}

static bool belongs(const struct summing *summing, const struct cell *cell,
                    const struct profile_sample *sample, uint32_t bin)
{
    enum point_part parts = summing->parts;
    return cell->metric == sample->metric && cell->point.bin == bin &&
           (!(parts & POINT_THREAD) || cell->point.thread == sample->thread) &&
           (!(parts & POINT_CPU) || cell->point.cpu == sample->cpu) &&
           (!(parts & POINT_TAGS) || cell->point.tags == sample->tags);
}

// Returns its row plus 1.
static uint32_t add_cell(struct summing *summing, const struct profile_sample *sample, uint32_t bin)
{
    uint32_t frame = sample_filter_frame(&summing->sample_filter, sample);
    struct cell cell = {{sample->thread, sample->cpu, frame, bin, sample->tags},
                        sample->stack,
                        sample->metric,
                        .weight = 0};
    return g_array_append_val(summing->cells, cell)->len;
}

static struct cell *find_further(struct summing *summing, const struct profile_sample *sample,
                                 uint32_t bin)
{
    enum point_part parts = summing->parts;
    uint64_t what = (uint64_t)sample->metric << 32 | anchor_of(summing, sample);
    uint64_t where = (parts & POINT_THREAD ? (uint64_t)sample->thread << 32 : 0) | bin << 16 |
                     (parts & POINT_CPU ? sample->cpu : 0);
    bool added;
    if (parts & POINT_TAGS && sample->tags) {
        uint32_t *number = pair_map_slot(&summing->tagged_anchors, what, sample->tags, &added);
        what = ~(uint64_t)(*number = added ? summing->tagged_anchors.count : *number);
    }
    uint32_t *row = pair_map_slot(&summing->rows, what, where, &added);
    *row = added ? add_cell(summing, sample, bin) : *row;
    return &g_array_index(summing->cells, struct cell, *row - 1);
}

static void note_stretch(struct cell *cell, const struct profile_sample *sample)
{
    cell->longest_ns = MAX(cell->longest_ns, sample->weight);
}

__attribute__((always_inline)) static inline void
add(struct summing *summing, const struct profile_sample *sample, uint32_t bin, bool counts)
{
    counts &= !sample_filter_is_unsampled(&summing->sample_filter, sample);
    struct first *first = &summing->firsts[anchor_of(summing, sample)];
    bool is_stretch = (uint64_t)sample->span_ns == sample->weight;
    first->row = first->row ?: add_cell(summing, sample, bin);
    if (summing->is_simple ||
        belongs(summing, &g_array_index(summing->cells, struct cell, first->row - 1), sample,
                bin)) {
        first->weight += sample->weight;
        first->count += counts;
        if (is_stretch)
            note_stretch(&g_array_index(summing->cells, struct cell, first->row - 1), sample);
        return;
    }
    struct cell *cell = find_further(summing, sample, bin);
    cell->weight += sample->weight;
    cell->count += counts;
    if (is_stretch)
        note_stretch(cell, sample);
}

static void add_to_bins(struct summing *summing, const struct profile_sample *sample, bool counts)
{
    const struct query *query = summing->sample_filter.query;
    int64_t first = (sample->time_ns - sample->span_ns - query->begin_ns) / query->bin_ns;
    int64_t last = (sample->time_ns - !!sample->span_ns - query->begin_ns) / query->bin_ns;
    for (int64_t bin = first; bin <= last; bin++) {
        int64_t begin_ns = query->begin_ns + bin * query->bin_ns;
        struct profile_sample part =
            sample->span_ns ? sample_cut(sample, begin_ns, begin_ns + query->bin_ns) : *sample;
        add(summing, &part, bin, counts && bin == last);
    }
}

__attribute__((always_inline)) static inline void
take(struct summing *summing, const struct profile_sample *sample, bool counts)
{
    const struct sample_filter *filter = &summing->sample_filter;
    if (!sample_filter_passes(filter, sample))
        return;
    struct profile_sample part;
    if (sample->span_ns) {
        part = sample_cut(sample, filter->begin_ns, filter->end_ns);
        sample = &part;
    }
    if (filter->query->bin_ns)
        add_to_bins(summing, sample, counts);
    else
        add(summing, sample, 0, counts);
}

static void take_wait(void *summing, const struct profile_sample *sample)
{
    take(summing, sample, true);
}

static GArray *sum_samples(const struct query *query, enum point_part wanted)
{
    const struct profile *profile = query->profile;
    enum point_part of_code = POINT_STACK | POINT_CALLS | POINT_FRAME;
    size_t anchor_count = wanted & (POINT_STACK | POINT_CALLS) ? profile->stacks->len
                          : wanted & POINT_FRAME               ? profile->frames->len
                                                               : profile->threads->len + 1;
    enum point_part anchored = wanted & of_code ? of_code : POINT_THREAD;
    g_autofree struct first *firsts = g_new0(struct first, anchor_count);
    struct summing summing = {sample_filter_new(query),
                              wanted,
                              profile->metrics->len == 1 && !query->bin_ns && !(wanted & ~anchored),
                              wanted & POINT_CALLS ? query_cache_twins(profile) : NULL,
                              g_array_new(false, false, sizeof(struct cell)),
                              .firsts = firsts};
    const GArray *samples = query_cache_samples(query);
    for (size_t i = 0; i < samples->len; i++) {
        const struct profile_sample *sample = &g_array_index(samples, struct profile_sample, i);
        uint32_t ahead = sample_filter_ahead(&summing.sample_filter, samples, i)->stack;
        if (summing.twins)
            __builtin_prefetch(&summing.twins[ahead]);
        take(&summing, sample, query->mask || i < profile->samples->len); // the rest are parts
    }
    states_each_wait(query, WAITS_TO_SUM, take_wait, &summing);
    for (size_t i = 0; i < anchor_count; i++)
        if (firsts[i].row) {
            g_array_index(summing.cells, struct cell, firsts[i].row - 1).weight = firsts[i].weight;
            g_array_index(summing.cells, struct cell, firsts[i].row - 1).count = firsts[i].count;
        }
    sample_filter_release(&summing.sample_filter);
    pair_map_release(&summing.rows);
    pair_map_release(&summing.tagged_anchors);
    return summing.cells;
}

GArray *query_cells(const struct query *query, enum point_part wanted)
{
    // These cost the same, and then one answer serves both.
    if ((!wanted && !query->bin_ns) || wanted & POINT_CALLS)
        wanted |= POINT_FRAME;
    GArray *cells = query_cache_find_cells(query, wanted);
    if (!cells)
        query_cache_keep_cells(query, wanted, cells = sum_samples(query, wanted));
    return cells;
}

struct passing {
    struct sample_filter filter;
    void (*visit)(void *context, const struct profile_sample *sample);
    void *context;
};

static void pass_on(void *context, const struct profile_sample *sample)
{
    const struct passing *passing = context;
    if (!sample_filter_passes(&passing->filter, sample))
        return;
    struct profile_sample part =
        sample->span_ns ? sample_cut(sample, passing->filter.begin_ns, passing->filter.end_ns)
                        : *sample;
    passing->visit(passing->context, &part);
}

void query_each_sample(const struct query *query, bool with_waits,
                       void (*visit)(void *context, const struct profile_sample *sample),
                       void *context)
{
    struct passing passing = {sample_filter_new(query), visit, context};
    const GArray *samples = query->mask ? query->mask->samples : query->profile->samples;
    for (size_t i = 0; i < samples->len; i++)
        pass_on(&passing, &g_array_index(samples, struct profile_sample, i));
    if (with_waits)
        states_each_wait(query, WAITS_TO_EXPORT, pass_on, &passing);
    sample_filter_release(&passing.filter);
}
