#include "host/query/comparison.h"

#include <math.h>

#include "host/query/activity.h"
#include "host/query/mismatches.h"
#include "host/query/spread.h"

// Three standard deviations, because many groups are compared at once.
#define DEVIATIONS 3
// Of the elapsed time. Any program waits for about that long now and then.
#define STRAY_WAIT_SHARE 0.01

struct matching {
    const struct dimension *const *by;
    size_t count;
    GHashTable *shared_names; // that stand for several things in one profile
    GHashTable *rows;         // by name
};

// Only those are told apart by more, because a build without -g could not be matched by that.
static void find_shared_names(const struct matching *matching, const struct query *query)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < matching->count; i++) {
        const struct dimension *dimension = matching->by[i];
        g_autoptr(GPtrArray) groups =
            dimension->namesake ? query_groups(query, &dimension, 1) : NULL;
        for (size_t j = 0; groups && j < groups->len; j++) {
            const struct group *group = groups->pdata[j];
            g_autofree char *name =
                dimension_lasting_name(dimension, query->profile, &group->point);
            if (!g_hash_table_add(seen, g_strdup(name)))
                g_hash_table_add(matching->shared_names, g_steal_pointer(&name));
        }
    }
}

static char *name_of(const struct matching *matching, const struct profile *profile,
                     const struct point *point)
{
    GString *name = g_string_new("");
    for (size_t i = 0; i < matching->count; i++) {
        g_autofree char *part = dimension_lasting_name(matching->by[i], profile, point);
        g_autofree char *more = g_hash_table_contains(matching->shared_names, part)
                                    ? matching->by[i]->namesake(profile, point)
                                    : g_strdup("");
        g_string_append_printf(name, "%s%zu:%s", part, strlen(more), more);
    }
    return g_string_free(name, false);
}

// Counts are taken as Poisson. Weight without samples is as uncertain as if it had been sampled.
double comparison_noise(const struct profile *profile, uint32_t metric, double weight,
                        uint64_t count)
{
    double share = profile_metric(profile, metric)->noise_percent / 100.0;
    double each = count ? weight / count : (double)profile_target(profile, 0)->facts->interval_ns;
    return share ? share * weight : DEVIATIONS * sqrt(weight * each);
}

// A group's weight in each run: those of the baseline, and last the mean of the new ones.
struct row {
    struct difference difference;
    double weights[];
};

// `sampling_noise` first sums squares. Returns the run's total.
static double add_run(GPtrArray *rows, const struct matching *matching,
                      const struct comparison *sides, size_t run)
{
    bool is_after = run == sides->before_count;
    const struct query *query = is_after ? sides->after : &sides->befores[run];
    const struct profile *profile = query->profile;
    int metric = profile_find_metric(profile, query_lead_metric(sides->after)->name);
    double total = 0, runs = is_after ? sides->after_count : sides->before_count;
    g_autoptr(GPtrArray) groups = query_groups(query, matching->by, matching->count);
    for (size_t i = 0; i < groups->len && metric >= 0; i++) {
        const struct group *group = groups->pdata[i];
        char *name = name_of(matching, profile, &group->point);
        struct row *row = g_hash_table_lookup(matching->rows, name);
        if (!row) {
            row = g_malloc0(sizeof *row + (sides->before_count + 1) * sizeof *row->weights);
            row->difference = (struct difference){.profile = profile, .point = group->point};
            g_ptr_array_add(rows, row);
        }
        g_hash_table_insert(matching->rows, name, row);
        double weight = group->weights[metric];
        row->weights[run] += is_after ? weight / runs : weight;
        total += is_after ? weight / runs : weight;
        row->difference.sampling_noise +=
            pow(comparison_noise(profile, metric, weight, group->counts[metric]) / runs, 2);
    }
    return total;
}

// A machine that is slower for a while slows all groups alike. So where a group's share has changed
// too, less is asked of its weight.
static void find_noise(struct row *row, const double *totals, size_t runs, bool is_timed)
{
    struct difference *difference = &row->difference;
    struct spread weights = {0}, shares = {0};
    for (size_t i = 0; i < runs; i++) {
        spread_add(&weights, row->weights[i]);
        spread_add(&shares, totals[i] ? row->weights[i] / totals[i] : 0);
    }
    difference->before = spread_mean(&weights);
    difference->after = row->weights[runs];
    difference->sampling_noise = sqrt(difference->sampling_noise);
    double share = totals[runs] ? difference->after / totals[runs] : 0;
    double change = share - spread_mean(&shares);
    double share_noise = difference->sampling_noise * sqrt(1 - MIN(share, spread_mean(&shares))) /
                         MAX(totals[runs], 1);
    bool has_shifted = fabs(change) > MAX(share_noise, spread_rare(&shares, false)) &&
                       (change > 0) == (difference->after > difference->before);
    difference->noise =
        MAX(difference->sampling_noise,
            has_shifted ? spread_usual(&weights, is_timed) : spread_rare(&weights, is_timed));
}

static void find_unmatched(GArray *differences, const struct comparison *sides,
                           const struct dimension *const *by, size_t count)
{
    for (size_t run = 0; run < sides->before_count && count; run++) {
        owned(mismatches) mismatches =
            mismatches_new(&sides->befores[run], sides->after, by, count, MISMATCH_LEAVES);
        for (size_t i = 0; i < differences->len; i++) {
            struct difference *difference = &g_array_index(differences, struct difference, i);
            for (size_t j = 0; j < count && !difference->unmatched; j++)
                difference->unmatched =
                    mismatches_find(mismatches, by[j], difference->profile, &difference->point);
        }
    }
}

// Whether it is time for which the scheduler had threads off the CPUs.
static bool is_of_scheduler(const struct metric *metric)
{
    return g_str_equal(metric->name, METRIC_WAIT_TIME) ||
           g_str_equal(metric->name, METRIC_IDLE_WAIT_TIME) ||
           g_str_equal(metric->name, METRIC_PREEMPTED_TIME);
}

static int compare_differences(const void *a, const void *b)
{
    const struct difference *first = a, *second = b;
    double x = fabs(first->after - first->before), y = fabs(second->after - second->before);
    return (x < y) - (x > y);
}

GArray *comparison_new(const struct comparison *sides, const struct dimension *const *by,
                       size_t count)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          shared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct matching matching = {by, count, shared, by_name};
    size_t runs = sides->before_count;
    find_shared_names(&matching, sides->after);
    for (size_t run = 0; run < runs; run++)
        find_shared_names(&matching, &sides->befores[run]);
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(g_free);
    g_autofree double *totals = g_new(double, runs + 1);
    for (size_t run = runs + 1; run-- > 0;)
        totals[run] = add_run(rows, &matching, sides, run);

    const struct metric *metric = query_lead_metric(sides->after);
    bool is_timed = metric->unit == PB__METRIC__UNIT__NANOSECONDS;
    double least =
        is_of_scheduler(metric) ? STRAY_WAIT_SHARE * activity_unpaused_ns(sides->befores) : 0;
    GArray *differences = g_array_sized_new(false, false, sizeof(struct difference), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        struct row *row = rows->pdata[i];
        find_noise(row, totals, runs, is_timed);
        row->difference.noise = MAX(row->difference.noise, least);
        g_array_append_val(differences, row->difference);
    }
    find_unmatched(differences, sides, by, count);
    g_array_sort(differences, compare_differences);
    return differences;
}
