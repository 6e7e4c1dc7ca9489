#include "host/query/journal.h"

#include "host/query/select/query_cache.h"

#include <math.h>

enum {
    MAX_LEVELS = 256
};

// The index of the first entry at or after a time.
static size_t find_time(const GArray *entries, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = entries->len, middle; low < high;)
        if (g_array_index(entries, struct profile_entry, middle = (low + high) / 2).time_ns <
            time_ns)
            low = middle + 1;
        else
            high = middle;
    return low;
}

GArray *journal_select(const struct query *query, Pb__Journal__Kind kind, bool in_range)
{
    const GArray *all = query_cache_journal(query->profile, kind);
    GArray *entries = g_array_new(false, false, sizeof(struct profile_entry));
    g_autofree uint8_t *verdicts = g_malloc0(query->profile->threads->len + 1); // plus 1
    size_t end = in_range && query->end_ns ? find_time(all, query->end_ns) : all->len;
    for (size_t i = in_range ? find_time(all, query->begin_ns) : 0; i < end; i++) {
        const struct profile_entry *entry = &g_array_index(all, struct profile_entry, i);
        uint8_t *verdict = &verdicts[entry->thread];
        *verdict =
            *verdict
                ?: 1 + query_admits(query, &(struct point){.thread = entry->thread}, POINT_THREAD);
        if (*verdict == 2 && (!query->mask || !in_range ||
                              time_mask_touches(query->mask->any, entry->time_ns, entry->time_ns)))
            g_array_append_vals(entries, entry, 1);
    }
    return entries;
}

static void clear_name(void *name)
{
    g_array_unref(((struct journal_name *)name)->lengths_ns);
}

static int compare_lengths(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static int compare_names(const void *a, const void *b)
{
    return compare_lengths(&((const struct journal_name *)b)->total_ns,
                           &((const struct journal_name *)a)->total_ns);
}

// So that a task within one of the same name counts once. `ends` holds pairs of a key and a time.
static uint64_t uncovered_ns(GHashTable *ends, const struct profile_entry *entry)
{
    uint64_t fresh[2] = {(uint64_t)entry->label << 32 | entry->thread, 0};
    uint64_t *known = g_hash_table_lookup(ends, fresh);
    if (!known)
        g_hash_table_add(ends, known = g_memdup2(fresh, sizeof fresh));
    uint64_t begin_ns = MAX((uint64_t)entry->time_ns, known[1]);
    known[1] = MAX(begin_ns, entry->time_ns + entry->value);
    return known[1] - begin_ns;
}

GArray *journal_names(const struct query *query, Pb__Journal__Kind kind)
{
    g_autoptr(GArray) entries = journal_select(query, kind, true);
    GArray *names = g_array_new(false, false, sizeof(struct journal_name));
    g_array_set_clear_func(names, clear_name);
    g_autofree uint32_t *rows = g_new0(uint32_t, query->profile->labels->len); // plus 1
    g_autoptr(GHashTable) ends = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        if (!rows[entry->label])
            rows[entry->label] =
                g_array_append_vals(
                    names,
                    &(struct journal_name){entry->label, entry->time_ns, 0,
                                           g_array_new(false, false, sizeof(uint64_t))},
                    1)
                    ->len;
        struct journal_name *name =
            &g_array_index(names, struct journal_name, rows[entry->label] - 1);
        name->total_ns +=
            kind == PB__JOURNAL__KIND__TASK ? uncovered_ns(ends, entry) : entry->value;
        g_array_append_vals(name->lengths_ns, &entry->value, 1);
    }
    for (size_t i = 0; i < names->len; i++)
        g_array_sort(g_array_index(names, struct journal_name, i).lengths_ns, compare_lengths);
    g_array_sort(names, compare_names);
    return names;
}

uint64_t journal_percentile_ns(const struct journal_name *name, double percent)
{
    size_t rank = ceil(name->lengths_ns->len * percent / 100);
    return g_array_index(name->lengths_ns, uint64_t, MAX(rank, 1) - 1);
}

struct journal_range journal_range(const struct query *query, Pb__Journal__Kind kind)
{
    g_autoptr(GArray) entries = journal_select(query, kind, true);
    struct journal_range range = {entries->len, UINT64_MAX, 0, 0};
    for (size_t i = 0; i < entries->len; i++) {
        uint64_t value = g_array_index(entries, struct profile_entry, i).value;
        range = (struct journal_range){range.count, MIN(range.least, value), MAX(range.most, value),
                                       range.mean + (double)value / range.count};
    }
    return range;
}

GArray *journal_list_levels(const struct profile *profile)
{
    static const struct journal_level fixed[] = {
        {PB__JOURNAL__KIND__HEAP_BYTES, "Heap Size", true, 0},
        {PB__JOURNAL__KIND__RSS_BYTES, "Resident Size", true, 0},
        {PB__JOURNAL__KIND__MEGAHERTZ, "CPU Frequency (MHz)", false, 0},
        {PB__JOURNAL__KIND__CELSIUS, "Temperature (C)", false, 0},
        {PB__JOURNAL__KIND__ALLOWED_PERCENT, "Allowed Frequency (%)", false, 0},
    };
    GArray *levels = g_array_new(false, false, sizeof *fixed);
    g_array_append_vals(levels, fixed, G_N_ELEMENTS(fixed));
    g_autofree bool *is_listed = g_new0(bool, profile->labels->len);
    const GArray *series = query_cache_journal(profile, PB__JOURNAL__KIND__SERIES);
    for (size_t i = 0; i < series->len && levels->len < MAX_LEVELS; i++) {
        const struct profile_entry *entry = &g_array_index(series, struct profile_entry, i);
        if (is_listed[entry->label])
            continue;
        is_listed[entry->label] = true;
        struct journal_level level = {entry->kind, profile_label(profile, entry->label)->name,
                                      false, entry->label};
        g_array_append_val(levels, level);
    }
    return levels;
}

struct journal_range journal_series_range(const struct query *query, uint32_t label)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) entries = journal_select(query, PB__JOURNAL__KIND__SERIES, false);
    g_autofree int64_t *next_ns = g_new0(int64_t, profile->threads->len + 1); // by target
    struct journal_range range = {0, UINT64_MAX, 0, 0};
    double total_ns = 0;
    // An idle disk has no latency, which is not a short one.
    bool skips_zeros =
        g_str_has_suffix(profile_label(profile, label)->name, SERIES_OF_DISK_LATENCY);
    for (size_t i = entries->len; i-- > 0;) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        if (entry->label != label)
            continue;
        int64_t end_ns =
            next_ns[entry->thread] ?: profile_target_of(profile, entry->thread)->end_ns;
        int64_t held_ns =
            MIN(end_ns, query->end_ns ?: INT64_MAX) - MAX(entry->time_ns, query->begin_ns);
        next_ns[entry->thread] = MAX(entry->time_ns, 1);
        if (held_ns <= 0 || (skips_zeros && !entry->value))
            continue;
        range = (struct journal_range){range.count + 1, MIN(range.least, entry->value),
                                       MAX(range.most, entry->value),
                                       range.mean + (double)entry->value * held_ns};
        total_ns += held_ns;
    }
    range.mean /= total_ns ?: 1;
    return range;
}

struct journal_range journal_titled_range(const struct query *query, const char *title)
{
    for (uint32_t label = 1; label < query->profile->labels->len; label++) {
        struct journal_range range = g_str_equal(profile_label(query->profile, label)->name, title)
                                         ? journal_series_range(query, label)
                                         : (struct journal_range){0};
        if (range.count)
            return range;
    }
    return (struct journal_range){0};
}

// A process holds nothing after its last thread has ended.
static void add_ends(const struct profile *profile, GArray *entries)
{
    g_autofree struct profile_entry *ends =
        g_new0(struct profile_entry, profile->processes->len + 1);
    for (uint32_t i = 0; i < profile->threads->len; i++) {
        const struct profile_thread *thread = profile_thread(profile, i);
        ends[thread->process].time_ns = MAX(ends[thread->process].time_ns, thread->end_ns);
        ends[thread->process].thread = i;
    }
    for (size_t i = 0; i < entries->len; i++) {
        struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        entry->time_ns =
            MIN(entry->time_ns, ends[profile_thread(profile, entry->thread)->process].time_ns);
    }
    for (uint32_t i = 0; i < profile->processes->len; i++)
        if (ends[i].time_ns)
            g_array_append_val(entries, ends[i]);
    g_array_sort(entries, profile_compare_entries);
}

uint64_t *journal_levels(const struct query *query, const struct journal_level *level,
                         uint32_t bin_count)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) entries = journal_select(query, level->kind, false);
    if (!entries->len)
        return NULL;
    if (level->is_size)
        add_ends(profile, entries);
    uint64_t *levels = g_new0(uint64_t, bin_count), sum = 0;
    g_autofree uint64_t *held = g_new0(uint64_t, profile->processes->len + profile->targets->len);
    size_t next = 0;
    for (int64_t bin = -1; bin < bin_count; bin++) {
        uint64_t most = sum;
        for (; next < entries->len; next++) {
            const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, next);
            if (entry->time_ns >= query->begin_ns + (bin + 1) * query->bin_ns)
                break;
            if (level->label && entry->label != level->label)
                continue;
            uint32_t process = profile_thread(profile, entry->thread)->process;
            uint64_t *own =
                &held[level->is_size ? process : profile_process(profile, process)->target];
            sum = level->is_size ? sum + entry->value - *own : 0;
            *own = entry->value;
            for (size_t i = 0; !level->is_size && i < profile->targets->len; i++)
                sum = MAX(sum, held[i]);
            most = MAX(most, sum);
        }
        if (bin >= 0)
            levels[bin] = most;
    }
    return levels;
}
