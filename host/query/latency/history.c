#include "host/query/latency/history.h"

#include "host/query/latency/distribution.h"
#include "host/query/select/query_cache.h"

enum {
    WINDOW_NS = 500000000,
    MARGIN_NS = 8000000, // for the rows just before and after those that are asked for
    MAX_WINDOWS = 4096,  // in a run, which makes them longer
};

// Tables of arrays, by a number.
struct history {
    const struct profile *profile;
    const struct profile_target *target;
    int64_t begin_ns, end_ns; // in view
    GArray *rows, *none;
    GHashTable *by_thread, *by_cpu, *by_waker, *slices, *samples;
};

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

static void add(GHashTable *table, uint32_t key, const void *element, size_t size)
{
    GArray *array = g_hash_table_lookup(table, GUINT_TO_POINTER(key));
    if (!array)
        g_hash_table_insert(table, GUINT_TO_POINTER(key), array = g_array_new(false, false, size));
    g_array_append_vals(array, element, 1);
}

static const GArray *find(const struct history *history, GHashTable *table, uint32_t key)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(key)) ?: history->none;
}

static int compare_ends(const void *a, const void *b)
{
    const struct span *first = a, *second = b;
    return distribution_compare(&first->end_ns, &second->end_ns)
               ?: distribution_compare(&first->begin_ns, &second->begin_ns);
}

static void sort_each(void *key, void *array, void *unused)
{
    (void)key, (void)unused;
    g_array_sort(array, compare_ends);
}

static void add_samples(struct history *history, const GArray *samples)
{
    int metric = profile_find_metric(history->profile, METRIC_CPU_TIME);
    for (size_t i = 0; i < samples->len; i++) {
        const struct profile_sample *sample = &g_array_index(samples, struct profile_sample, i);
        struct slice point = {sample->time_ns, sample->time_ns, sample->thread, sample->stack};
        if (sample->metric == metric && sample->cpu &&
            profile_target_of(history->profile, sample->thread) == history->target)
            add(history->samples, sample->thread, &point, sizeof point);
    }
}

static void add_slices(struct history *history, Pb__Journal__Kind kind)
{
    const GArray *entries = query_cache_journal(history->profile, kind);
    bool has_length = kind == PB__JOURNAL__KIND__INTERRUPT || kind == PB__JOURNAL__KIND__SOFTIRQ;
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        struct slice slice = {entry->time_ns, entry->time_ns + has_length * entry->value,
                              entry->thread, entry->label};
        uint32_t cpu = kind == PB__JOURNAL__KIND__QUOTA_RENEWED ? 0 : entry->cpu;
        if (kind == PB__JOURNAL__KIND__CPU_MEGAHERTZ)
            slice.label = MIN(entry->value, UINT32_MAX);
        if (profile_target_of(history->profile, entry->thread) == history->target)
            add(history->slices, kind << 16 | cpu, &slice, sizeof slice);
    }
}

struct history *history_new(const struct profile *profile, const struct profile_target *target)
{
    static const Pb__Journal__Kind kinds[] = {
        PB__JOURNAL__KIND__INTERRUPT, PB__JOURNAL__KIND__SOFTIRQ, PB__JOURNAL__KIND__IDLE_STATE,
        PB__JOURNAL__KIND__QUOTA_RENEWED, PB__JOURNAL__KIND__CPU_MEGAHERTZ};
    struct history history = {profile,
                              target,
                              .rows = g_array_sized_new(false, false, sizeof(struct state_row), 1),
                              .none = spans_new(),
                              .by_thread = new_table(),
                              .by_cpu = new_table(),
                              .by_waker = new_table(),
                              .slices = new_table(),
                              .samples = new_table()};
    add_samples(&history, profile->samples);
    add_samples(&history, profile->bystander_samples);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        add_slices(&history, kinds[i]);
    g_hash_table_foreach(history.samples, sort_each, NULL);
    g_hash_table_foreach(history.slices, sort_each, NULL);
    return g_memdup2(&history, sizeof history);
}

void history_free(struct history *history)
{
    if (!history)
        return;
    g_array_unref(history->rows);
    g_array_unref(history->none);
    g_hash_table_unref(history->by_thread);
    g_hash_table_unref(history->by_cpu);
    g_hash_table_unref(history->by_waker);
    g_hash_table_unref(history->slices);
    g_hash_table_unref(history->samples);
    g_free(history);
}

int64_t history_look(struct history *history, int64_t begin_ns, int64_t end_ns)
{
    const struct states *states = history->target->states;
    int64_t window_ns =
        MAX(WINDOW_NS, (history->target->end_ns - history->target->start_ns) / MAX_WINDOWS);
    if (begin_ns >= history->target->start_ns - window_ns && begin_ns <= history->target->end_ns)
        end_ns = MIN(end_ns, begin_ns + window_ns);
    else if (begin_ns < history->target->start_ns)
        end_ns = MIN(end_ns, history->target->start_ns);
    if (!states ||
        (begin_ns - MARGIN_NS >= history->begin_ns && end_ns + MARGIN_NS <= history->end_ns))
        return end_ns;
    history->begin_ns = begin_ns - MARGIN_NS;
    history->end_ns = MAX(end_ns, begin_ns + window_ns) + MARGIN_NS;
    g_array_set_size(history->rows, 0);
    g_hash_table_remove_all(history->by_thread);
    g_hash_table_remove_all(history->by_cpu);
    g_hash_table_remove_all(history->by_waker);
    g_autoptr(GArray) rows = g_array_copy(history->rows);
    for (size_t i = 0; i < states->blocks->len; i++) {
        const struct state_block *block = &g_array_index(states->blocks, struct state_block, i);
        if (block->end_ns < history->begin_ns || block->begin_ns > history->end_ns)
            continue;
        states_read_block(history->profile, history->target, block, rows);
        for (size_t j = 0; j < rows->len; j++) {
            const struct state_row *row = &g_array_index(rows, struct state_row, j);
            if (row->end_ns < history->begin_ns || row->begin_ns > history->end_ns)
                continue;
            g_array_append_vals(history->rows, row, 1);
            add(history->by_thread, row->thread, row, sizeof *row);
            if (row->waker)
                add(history->by_waker, row->waker - 1, row, sizeof *row);
            if (row->cpu)
                add(history->by_cpu, row->cpu, row, sizeof *row);
        }
    }
    g_hash_table_foreach(history->by_thread, sort_each, NULL);
    g_hash_table_foreach(history->by_cpu, sort_each, NULL);
    g_hash_table_foreach(history->by_waker, sort_each, NULL);
    return end_ns;
}

const GArray *history_of_thread(const struct history *history, uint32_t thread)
{
    return find(history, history->by_thread, thread);
}

const GArray *history_of_cpu(const struct history *history, uint32_t cpu)
{
    return find(history, history->by_cpu, cpu);
}

const GArray *history_ended_by(const struct history *history, uint32_t thread)
{
    return find(history, history->by_waker, thread);
}

const GArray *history_rows(const struct history *history)
{
    return history->rows;
}

const GArray *history_slices(const struct history *history, Pb__Journal__Kind kind, uint32_t cpu)
{
    return find(history, history->slices, kind << 16 | cpu);
}

const GArray *history_samples(const struct history *history, uint32_t thread)
{
    return find(history, history->samples, thread);
}
