#include "host/query/parallel.h"

#include <math.h>

#include "host/query/activity.h"
#include "proto/format.h"

// An instance that was cut short, was held up or had tasks lacks some figures. It is taken to be
// like the judged ones, if those are most of the time and about as long.
#define MIN_JUDGED_SHARE 0.6
#define MIN_ALIKE_SHARE 0.85

// The part of a span in which a thread's target was sampling, and which the query selects.
static double selected_ns(const struct query *query, uint32_t thread, int64_t begin_ns,
                          int64_t end_ns)
{
    const struct profile_target *target = profile_target_of(query->profile, thread);
    begin_ns = MAX(begin_ns, MAX(query->begin_ns, target->start_ns));
    end_ns = MIN(end_ns, MIN(query->end_ns ?: INT64_MAX, target->end_ns));
    int64_t length_ns = MAX(end_ns - begin_ns, 0);
    for (size_t i = 0; i < target->pauses->len; i++) {
        const struct span *pause = &g_array_index(target->pauses, struct span, i);
        length_ns -= MAX(MIN(end_ns, target->start_ns + pause->end_ns) -
                             MAX(begin_ns, target->start_ns + pause->begin_ns),
                         0);
    }
    return length_ns;
}

// NULL if it is not known.
static const struct profile_entry *figure_of(const struct profile *profile, size_t index,
                                             Pb__Journal__Kind kind)
{
    int64_t begin_ns = profile_entry(profile, index)->time_ns;
    index += kind - PB__JOURNAL__KIND__REGION;
    return index < profile->journal->len && profile_entry(profile, index)->kind == kind &&
                   profile_entry(profile, index)->time_ns == begin_ns
               ? profile_entry(profile, index)
               : NULL;
}

// An instance that is selected in part gives that share of its figures.
static void add_instance(const struct query *query, size_t index, struct region *region)
{
    const struct profile_entry *entry = profile_entry(query->profile, index),
                               *threads = figure_of(query->profile, index,
                                                    PB__JOURNAL__KIND__REGION_THREADS),
                               *imbalance = figure_of(query->profile, index,
                                                      PB__JOURNAL__KIND__REGION_IMBALANCE_NS),
                               *gain = figure_of(query->profile, index,
                                                 PB__JOURNAL__KIND__REGION_GAIN_NS);
    double length_ns =
        selected_ns(query, entry->thread, entry->time_ns, entry->time_ns + entry->value);
    if (length_ns <= 0)
        return;
    region->label = entry->label;
    region->instances++;
    region->most_threads = MAX(region->most_threads, threads ? threads->value : 0);
    region->elapsed_ns += length_ns;
    region->share += length_ns / entry->value;
    if (!imbalance || !gain)
        return;
    region->judged_ns += length_ns;
    region->judged_share += length_ns / entry->value;
    region->imbalance_ns += imbalance->value * length_ns / entry->value;
    region->gain_ns += gain->value * length_ns / entry->value;
}

// What the judged instances' sums are multiplied by, or NAN.
static double scale_of(const struct region *region)
{
    double alike_ns =
        MIN(region->judged_ns * region->share / region->judged_share, region->elapsed_ns);
    return region->judged_ns > MIN_JUDGED_SHARE * region->elapsed_ns &&
                   alike_ns > MIN_ALIKE_SHARE * region->elapsed_ns
               ? alike_ns / region->judged_ns
               : (double)NAN;
}

static int compare_regions(const void *a, const void *b)
{
    const struct region *first = a, *second = b;
    return (first->elapsed_ns < second->elapsed_ns) - (first->elapsed_ns > second->elapsed_ns);
}

uint32_t parallel_cpu_count(const struct profile *profile)
{
    uint32_t most = 0;
    for (size_t i = 0; i < profile->targets->len; i++)
        most = MAX(most, profile_target(profile, i)->facts->cpu_count);
    return most;
}

// Whether a journal's entry is a region's, on a selected thread. `verdicts` is by thread, plus 1.
static bool is_selected(const struct query *query, const struct profile_entry *entry,
                        uint8_t *verdicts)
{
    uint8_t *verdict = &verdicts[entry->thread];
    *verdict =
        *verdict ?: 1 + query_admits(query, &(struct point){.thread = entry->thread}, POINT_THREAD);
    return entry->kind == PB__JOURNAL__KIND__REGION && *verdict == 2;
}

GArray *parallel_regions(const struct query *query)
{
    const struct profile *profile = query->profile;
    g_autofree struct region *all = g_new0(struct region, profile->labels->len);
    g_autofree uint8_t *verdicts = g_malloc0(profile->threads->len + 1);
    g_autofree bool *has_samples = g_new0(bool, profile->labels->len);
    for (size_t i = 0; i < profile->journal->len; i++)
        if (is_selected(query, profile_entry(profile, i), verdicts))
            add_instance(query, i, &all[profile_entry(profile, i)->label]);
    const struct dimension *by = dimension_find("region", NULL);
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    int spin = profile_find_metric(profile, METRIC_SPIN_TIME);
    for (size_t i = 0; i < groups->len && spin >= 0; i++) {
        const struct group *group = groups->pdata[i];
        all[by->key(profile, &group->point)].spin_ns = group->weights[spin];
        has_samples[by->key(profile, &group->point)] = true;
    }
    GArray *regions = g_array_new(false, false, sizeof(struct region));
    for (struct region *region = all; region < all + profile->labels->len; region++) {
        // Threads that take turns wait for a CPU, which would pass for work or for imbalance.
        double scale =
            region->most_threads > parallel_cpu_count(profile) ? (double)NAN : scale_of(region);
        region->imbalance_ns *= scale;
        region->gain_ns *= scale;
        if (region->instances && (!query->filter_count || has_samples[region->label]))
            g_array_append_vals(regions, region, 1);
    }
    g_array_sort(regions, compare_regions);
    return regions;
}

// By their share of serial time, which suits ranks that ran together and runs that did not.
double parallel_serial_ns(const struct query *query)
{
    const struct profile *profile = query->profile;
    g_autofree uint8_t *verdicts = g_malloc0(profile->threads->len + 1);
    g_autofree bool *is_counted = g_new0(bool, profile->processes->len);
    double all_ns = 0, parallel_ns = 0;
    for (size_t i = 0; i < profile->journal->len; i++) {
        const struct profile_entry *entry = profile_entry(profile, i);
        if (!is_selected(query, entry, verdicts))
            continue;
        bool *counted = &is_counted[profile_thread(profile, entry->thread)->process];
        all_ns += *counted ? 0 : selected_ns(query, entry->thread, 0, INT64_MAX);
        *counted = true;
        parallel_ns +=
            selected_ns(query, entry->thread, entry->time_ns, entry->time_ns + entry->value);
    }
    return all_ns ? MAX(0, 1 - parallel_ns / all_ns) * activity_unpaused_ns(query) : (double)NAN;
}

static int compare_ranks(const void *a, const void *b, void *profile)
{
    const struct dimension *by = dimension_find("rank", NULL);
    uint64_t first = by->key(profile, &((const struct rank *)a)->point),
             second = by->key(profile, &((const struct rank *)b)->point);
    return (first > second) - (first < second);
}

GArray *parallel_ranks(const struct query *query)
{
    const struct profile *profile = query->profile;
    const struct dimension *by = dimension_find("rank", NULL);
    int cpu = profile_find_metric(profile, METRIC_CPU_TIME),
        mpi = profile_find_metric(profile, METRIC_MPI_TIME);
    GArray *ranks = g_array_new(false, false, sizeof(struct rank));
    g_autoptr(GPtrArray) groups =
        cpu >= 0 && query_total(query, mpi) ? query_groups(query, &by, 1) : NULL;
    for (size_t i = 0; groups && i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        g_array_append_vals(
            ranks, &(struct rank){group->point, group->weights[cpu], group->weights[mpi]}, 1);
    }
    g_array_sort_with_data(ranks, compare_ranks, (void *)profile);
    return ranks;
}

double parallel_rank_imbalance_ns(const GArray *ranks, const struct rank **busiest)
{
    double most_ns = -INFINITY, sum_ns = 0;
    for (size_t i = 0; i < ranks->len; i++) {
        const struct rank *rank = &g_array_index(ranks, struct rank, i);
        sum_ns += rank->cpu_ns - rank->mpi_ns;
        *busiest = rank->cpu_ns - rank->mpi_ns > most_ns ? rank : *busiest;
        most_ns = MAX(most_ns, rank->cpu_ns - rank->mpi_ns);
    }
    return ranks->len > 1 ? most_ns - sum_ns / ranks->len : (double)NAN;
}
