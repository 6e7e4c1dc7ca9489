#include "host/finalize/sources/counted_time.h"

#include "proto/format.h"

struct counted_time {
    const struct finalize_context *context;
    GHashTable *samples; // by struct thread: those since its last count
    uint64_t stolen_ns;
};

struct counted_time *counted_time_new(const struct finalize_context *context)
{
    struct counted_time time = {
        context, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref), 0};
    return g_memdup2(&time, sizeof time);
}

void counted_time_free(struct counted_time *time)
{
    if (time)
        g_hash_table_unref(time->samples);
    g_free(time);
}

void counted_time_take_sample(struct counted_time *time, const struct thread *thread,
                              const struct sample_row *sample)
{
    GArray *samples = g_hash_table_lookup(time->samples, thread);
    if (!samples)
        g_hash_table_insert(time->samples, (void *)thread,
                            samples = g_array_new(false, false, sizeof *sample));
    g_array_append_vals(samples, sample, 1);
}

// The scheduler's own count is also lower by interrupts, so no more is taken out than was stolen.
static uint64_t take_out_stolen(struct counted_time *time, const Pb__Event *event)
{
    const Pb__Losses *losses = time->context->account->losses;
    uint64_t left_ns = losses ? losses->stolen_ns - MIN(time->stolen_ns, losses->stolen_ns) : 0;
    uint64_t excess_ns =
        event->scheduler_ns ? event->cpu_ns - MIN(event->scheduler_ns - 1, event->cpu_ns) : 0;
    time->stolen_ns += MIN(excess_ns, left_ns);
    return MIN(event->cpu_ns - MIN(excess_ns, left_ns), INT64_MAX);
}

// Samples that stand for nearly all of it get all of it: the period that is under way explains
// that.
void counted_time_take_count(struct counted_time *time, const Pb__Event *event)
{
    const struct finalize_context *context = time->context;
    const struct thread *thread = threads_known(context->threads, event->tid);
    if (!thread)
        return;
    uint64_t left_ns = take_out_stolen(time, event);
    GArray *samples = g_hash_table_lookup(time->samples, thread);
    size_t count = samples ? samples->len : 0;
    double sampled_ns = 0;
    for (size_t i = 0; i < count; i++)
        sampled_ns += g_array_index(samples, struct sample_row, i).weight;
    double scale =
        sampled_ns && left_ns < sampled_ns * (count + 2) / count ? left_ns / sampled_ns : 1;
    for (size_t i = 0; i < count; i++) {
        struct sample_row *sample = &g_array_index(samples, struct sample_row, i);
        sample->weight = MIN(sample->weight * scale, (double)left_ns);
        left_ns -= MIN(sample->weight, left_ns);
        builder_add_sample(context->builder, sample);
    }
    g_hash_table_remove(time->samples, thread);
    if (left_ns > count)
        builder_add_sample(
            context->builder,
            &(struct sample_row){event->time_ns, left_ns, thread->row,
                                 stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED),
                                 .span_ns = MAX(event->span_ns, 1)});
}

// Some kernels count nothing, or not the interrupts.
uint64_t counted_time_finish(struct counted_time *time)
{
    GHashTableIter all;
    g_hash_table_iter_init(&all, time->samples);
    for (GArray *samples; g_hash_table_iter_next(&all, NULL, (void **)&samples);)
        for (size_t i = 0; i < samples->len; i++)
            builder_add_sample(time->context->builder,
                               &g_array_index(samples, struct sample_row, i));
    return time->stolen_ns;
}
