#include "host/query/select/time_mask.h"

static void free_spans(void *spans)
{
    if (spans)
        g_array_unref(spans);
}

struct time_mask *time_mask_new(const struct profile *profile)
{
    struct time_mask mask = {g_ptr_array_new_with_free_func(free_spans), spans_new(),
                             g_array_new(false, false, sizeof(struct profile_sample))};
    g_ptr_array_set_size(mask.by_thread, profile->threads->len);
    return g_memdup2(&mask, sizeof mask);
}

void time_mask_free(struct time_mask *mask)
{
    if (!mask)
        return;
    g_ptr_array_unref(mask->by_thread);
    g_array_unref(mask->any);
    g_array_unref(mask->samples);
    g_free(mask);
}

void time_mask_add(struct time_mask *mask, uint32_t thread, int64_t begin_ns, int64_t end_ns)
{
    void **spans = &mask->by_thread->pdata[thread];
    spans_add(*spans = *spans ?: spans_new(), begin_ns, end_ns);
    spans_add(mask->any, begin_ns, end_ns);
}

static void keep(void *samples, const struct profile_sample *part)
{
    g_array_append_vals(samples, part, 1);
}

void time_mask_close(struct time_mask *mask, const struct profile *profile)
{
    for (size_t i = 0; i < mask->by_thread->len; i++)
        if (mask->by_thread->pdata[i])
            spans_merge(mask->by_thread->pdata[i]);
    spans_merge(mask->any);
    const GArray *tables[] = {profile->samples, profile->bystander_samples};
    for (size_t table = 0; table < G_N_ELEMENTS(tables); table++)
        for (size_t i = 0; i < tables[table]->len; i++) {
            const struct profile_sample *sample =
                &g_array_index(tables[table], struct profile_sample, i);
            // It is spread over a long time, and nothing says that any of it fell into these.
            if (!sample->span_ns || !profile_is_unsampled(profile, sample->stack))
                time_mask_cut(mask, sample, keep, mask->samples);
        }
}

bool time_mask_touches(const GArray *spans, int64_t begin_ns, int64_t end_ns)
{
    size_t first = spans ? spans_find(spans, begin_ns) : 0;
    return spans && first < spans->len &&
           g_array_index(spans, struct span, first).begin_ns <= end_ns;
}

void time_mask_cut(const struct time_mask *mask, const struct profile_sample *sample,
                   void (*visit)(void *context, const struct profile_sample *part), void *context)
{
    const GArray *spans = mask->by_thread->pdata[sample->thread];
    if (!sample->span_ns && time_mask_touches(spans, sample->time_ns, sample->time_ns))
        visit(context, sample);
    if (!spans || !sample->span_ns)
        return;
    for (size_t i = spans_find(spans, sample->time_ns - sample->span_ns); i < spans->len; i++) {
        const struct span *span = &g_array_index(spans, struct span, i);
        if (span->begin_ns >= sample->time_ns)
            break;
        struct profile_sample part = sample_cut(sample, span->begin_ns, span->end_ns);
        visit(context, &part);
    }
}

// Made from running sums, so that the parts add up to the whole.
static uint64_t weight_before(const struct profile_sample *sample, int64_t time_ns)
{
    int64_t into_ns = time_ns - (sample->time_ns - sample->span_ns);
    return into_ns >= sample->span_ns
               ? sample->weight
               : (uint64_t)((long double)sample->weight * into_ns / sample->span_ns);
}

struct profile_sample sample_cut(const struct profile_sample *sample, int64_t begin_ns,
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
