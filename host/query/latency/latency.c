#include "host/query/latency/latency.h"

#include "host/query/latency/distribution.h"
#include "host/query/select/query_cache.h"

static void release(void *data)
{
    struct latency *latency = data;
    g_array_unref(latency->loops);
    g_array_unref(latency->late);
    paths_free(latency->paths);
    g_hash_table_unref(latency->masks);
    g_free(latency);
}

const struct latency *latency_of(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct profile_cache *cache = query_cache_latency(profile);
    if (cache->data && ((struct latency *)cache->data)->deadline_ns == query->deadline_ns)
        return cache->data;
    g_clear_pointer(&cache->data, release);
    struct latency latency = {query->deadline_ns, loops_find(profile, query->deadline_ns),
                              .paths = paths_new(profile),
                              .masks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                             (GDestroyNotify)time_mask_free)};
    latency.late = late_cycles_find(profile, latency.loops, latency.paths, &latency.doubtful_count);
    *cache = (struct profile_cache){g_memdup2(&latency, sizeof latency), release};
    return cache->data;
}

bool latency_admits_thread(const struct query *query, uint32_t thread)
{
    struct query plain = *query;
    plain.mask = NULL;
    return query_admits(&plain, &(struct point){.thread = thread}, POINT_THREAD);
}

bool latency_admits_cycle(const struct query *query, const struct loop *loop, size_t number)
{
    const struct cycle *cycle = loop_cycle(loop, number);
    if (cycle->end_ns < query->begin_ns || cycle->begin_ns >= (query->end_ns ?: INT64_MAX))
        return false;
    bool asked = false, included = false;
    for (size_t i = 0; i < query->filter_count; i++) {
        const struct filter *filter = &query->filters[i];
        if (filter->dimension->part != POINT_CYCLE)
            continue;
        const char *value = filter->value + strspn(filter->value, " ");
        bool matches =
            g_ascii_isdigit(*value) ? g_ascii_strtoull(value, NULL, 10) == number : cycle->is_late;
        if (matches && filter->excludes)
            return false;
        asked |= !filter->excludes;
        included |= matches;
    }
    return included || !asked;
}

GPtrArray *latency_select_late(const struct query *query)
{
    const GArray *all = latency_of(query)->late;
    GPtrArray *selected = g_ptr_array_new();
    for (size_t i = 0; i < all->len; i++) {
        struct late_cycle *late = &g_array_index(all, struct late_cycle, i);
        if (latency_admits_cycle(query, late->loop, late->number) &&
            latency_admits_thread(query, late->loop->thread))
            g_ptr_array_add(selected, late);
    }
    return selected;
}

static int compare_loops(const void *a, const void *b, void *late_counts)
{
    const struct loop *first = *(struct loop *const *)a, *second = *(struct loop *const *)b;
    const int64_t *counts = late_counts;
    return distribution_compare(&counts[second->thread], &counts[first->thread])
               ?: second->has_timer - first->has_timer ?: !!second->period_ns - !!first->period_ns;
}

GPtrArray *latency_select_loops(const struct query *query)
{
    const GArray *all = latency_of(query)->loops;
    GPtrArray *selected = g_ptr_array_new();
    g_autofree int64_t *late_counts = g_new0(int64_t, query->profile->threads->len);
    for (size_t i = 0; i < all->len; i++) {
        struct loop *loop = &g_array_index(all, struct loop, i);
        bool has_any = false;
        size_t count = latency_admits_thread(query, loop->thread) ? loop->cycles->len : 0;
        for (size_t j = 0; j < count; j++)
            if (latency_admits_cycle(query, loop, j)) {
                has_any = true;
                late_counts[loop->thread] += loop_cycle(loop, j)->is_late;
            }
        if (has_any)
            g_ptr_array_add(selected, loop);
    }
    g_ptr_array_sort_with_data(selected, compare_loops, late_counts);
    return selected;
}

struct loop_figures *loop_figures_new(const struct query *query, const struct loop *loop)
{
    struct loop_figures figures = {
        0, 0, 0, distribution_new(), distribution_new(), distribution_new()};
    for (size_t i = 0; i < loop->cycles->len; i++) {
        const struct cycle *cycle = loop_cycle(loop, i);
        if (!latency_admits_cycle(query, loop, i))
            continue;
        figures.cycles++;
        figures.on_other_paths += cycle->is_on_other_path;
        figures.late_cycles += cycle->is_late;
        if (cycle->run_ns >= 0)
            distribution_add(figures.wake_ups, cycle->run_ns - cycle->begin_ns);
        if (!cycle->is_unmeasured)
            distribution_add(figures.lengths, cycle_ns(cycle));
        if (i && cycle->period_ns && !cycle[-1].is_unmeasured && !cycle->follows_gap)
            distribution_add(figures.jitters,
                             llabs(MAX(cycle->run_ns, cycle->begin_ns) -
                                   MAX(cycle[-1].run_ns, cycle[-1].begin_ns) - cycle->period_ns));
    }
    distribution_sort(figures.wake_ups);
    distribution_sort(figures.lengths);
    distribution_sort(figures.jitters);
    return g_memdup2(&figures, sizeof figures);
}

void loop_figures_free(struct loop_figures *figures)
{
    if (!figures)
        return;
    g_array_unref(figures->wake_ups);
    g_array_unref(figures->lengths);
    g_array_unref(figures->jitters);
    g_free(figures);
}

// Takes those of a sorted array up to a limit, from `*next` on.
static size_t take_up_to(const GArray *times, size_t *next, int64_t limit_ns)
{
    size_t first = *next;
    while (*next < times->len && g_array_index(times, int64_t, *next) <= limit_ns)
        ++*next;
    return *next - first;
}

GArray *loop_figures_histogram(const struct loop_figures *figures)
{
    GArray *bins = g_array_new(false, false, sizeof(struct latency_bin));
    size_t next_wake_up = 0, next_length = 0;
    int64_t limit_ns = 1000;
    for (unsigned i = 0; limit_ns < INT64_MAX / 4;
         limit_ns = limit_ns / 2 * (i++ % 3 == 1 ? 5 : 4)) {
        struct latency_bin bin = {limit_ns, take_up_to(figures->wake_ups, &next_wake_up, limit_ns),
                                  take_up_to(figures->lengths, &next_length, limit_ns)};
        if (bin.wake_ups || bin.cycles)
            g_array_append_val(bins, bin);
    }
    return bins;
}

bool latency_check_on_time(const struct query *query, GError **error)
{
    g_autoptr(GPtrArray) loops = latency_select_loops(query), late = latency_select_late(query);
    if (!loops->len)
        return error_fail(error, "no periodic thread was found, so none is known to be on time. "
                                 "Collect latency for longer, or check what was sampled.");
    if (late->len) {
        g_autofree char *command = latency_report_command(query, "late-cycles");
        return error_fail(error, "%u %s late. To see why, run: %s", late->len,
                          late->len == 1 ? "cycle was" : "cycles were", command);
    }
    bool has_losses = latency_of(query)->doubtful_count;
    for (size_t i = 0; i < query->profile->targets->len; i++) {
        const Pb__Threading *facts = profile_target(query->profile, i)->facts->threading;
        has_losses |= facts && facts->lost_switches;
    }
    return !has_losses ||
           error_fail(error,
                      "records were lost, so a late cycle may have gone unseen. Keep the agent "
                      "on a less busy CPU with -agent-cpu, or use a faster link.");
}

char *latency_report_command(const struct query *query, const char *name)
{
    g_autofree char *command = profile_report_command(query->profile, name);
    return query->deadline_ns
               ? g_strdup_printf("%s -deadline %.9g", command, query->deadline_ns / 1e6)
               : g_steal_pointer(&command);
}
