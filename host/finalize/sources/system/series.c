#include "host/finalize/sources/system/series.h"

#include <math.h>

void *series_open(const struct finalize_context *context)
{
    struct series series = {context, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            .first_ns = 0};
    return g_memdup2(&series, sizeof series);
}

void series_close(void *self)
{
    struct series *series = self;
    g_hash_table_unref(series->counters);
    g_hash_table_unref(series->values);
    g_free(series);
}

// Many have only 32 bits. One that falls from far below that has been reset, or is not quite
// steady.
uint64_t series_rise(struct series *series, const struct source_file *file, const char *name,
                     size_t index, uint64_t count)
{
    g_autofree char *key = g_strdup_printf("%zu %s", index, name);
    uint64_t *last = g_hash_table_lookup(series->counters, key);
    if (!last)
        g_hash_table_insert(series->counters, g_steal_pointer(&key),
                            last = g_memdup2(&count, sizeof count));
    uint64_t before = *last;
    *last = count;
    if (!file->span_ns)
        return 0;
    return count >= before                                      ? count - before
           : before <= UINT32_MAX && before - count > INT32_MAX ? (uint32_t)(count - before)
                                                                : 0;
}

void series_add(struct series *series, const struct source_file *file, const char *subject,
                const char *figure, double value, enum series_options options)
{
    const struct finalize_context *context = series->context;
    series->first_ns = series->first_ns ?: file->time_ns;
    if (!(options & SERIES_FROM_NOW) && !file->span_ns)
        return;
    uint64_t whole = llround(CLAMP(value * (options & SERIES_FRACTION ? 100 : 1), 0, 1e18));
    uint64_t time_ns = file->time_ns - (options & SERIES_FROM_NOW ? 0 : file->span_ns);
    g_autofree char *title = g_strconcat(subject, figure, NULL);
    uint64_t *last = g_hash_table_lookup(series->values, title);
    if (last ? *last == whole : !whole && !(options & SERIES_EVEN_IF_0))
        return;
    uint32_t label = builder_detailed_label(context->builder, title,
                                            options & SERIES_FRACTION ? SERIES_IN_HUNDREDTHS : "");
    uint32_t thread = threads_machine_row(context->threads);
    if (!last && time_ns > series->first_ns && !(options & SERIES_EVEN_IF_0))
        builder_add_entry(context->builder, PB__JOURNAL__KIND__SERIES, series->first_ns, thread,
                          label, 0);
    builder_add_entry(context->builder, PB__JOURNAL__KIND__SERIES, time_ns, thread, label, whole);
    g_hash_table_insert(series->values, g_steal_pointer(&title), g_memdup2(&whole, sizeof whole));
}

uint64_t series_sum_lines(const struct source_file *file, const char *prefix)
{
    uint64_t sum = 0;
    for (char *const *line = file->lines; *line; line++)
        if (g_str_has_prefix(*line, prefix))
            sum += g_ascii_strtoull(*line + strcspn(*line, " "), NULL, 10);
    return sum;
}
