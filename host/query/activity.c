#include "host/query/activity.h"

#include <math.h>

#include "proto/format.h"

static GArray *select_time(const struct query *query)
{
    g_autoptr(GArray) range = spans_new();
    spans_add(range, query->begin_ns, query->end_ns ?: INT64_MAX);
    return query->mask ? spans_intersect(range, query->mask->any) : g_steal_pointer(&range);
}

static GArray *select_runs(const struct query *query, bool without_pauses)
{
    const struct profile *profile = query->profile;
    g_autoptr(GArray) spans = spans_new(), range = select_time(query);
    for (size_t i = 0; i < profile->targets->len; i++)
        if (!profile_observes(profile_target(profile, i)))
            profile_add_run(spans, profile_target(profile, i), without_pauses);
    spans_merge(spans);
    return spans_intersect(spans, range);
}

// By machine. All count if no thread is selected.
static bool *select_machines(const struct query *query)
{
    const struct profile *profile = query->profile;
    bool *is_selected = g_new0(bool, profile->targets->len), has_any = false;
    for (uint32_t i = 0; i < profile->threads->len && query_filters_on(query, POINT_THREAD); i++) {
        bool *own = &is_selected[profile_target_of(profile, i)->machine];
        has_any |= *own = *own || query_admits(query, &(struct point){.thread = i}, POINT_THREAD);
    }
    for (size_t i = 0; i < profile->targets->len && !has_any; i++)
        is_selected[profile_target(profile, i)->machine] = true;
    return is_selected;
}

static uint32_t count_selected_cpus(const struct query *query, uint32_t cpu_count)
{
    if (!query_filters_on(query, POINT_CPU))
        return cpu_count;
    uint32_t count = 0;
    for (uint32_t cpu = 1; cpu <= MIN(cpu_count, UINT16_MAX); cpu++)
        count += query_admits(query, &(struct point){.cpu = cpu}, POINT_CPU);
    return count;
}

struct cpu_use activity_cpu_use(const struct query *query, double cpu_ns)
{
    const struct profile *profile = query->profile;
    g_autofree bool *is_selected = select_machines(query);
    g_autoptr(GArray) range = select_time(query), any = spans_new();
    double offered_ns = 0;
    for (size_t i = 0; i < profile->targets->len; i++) {
        if (!is_selected[i])
            continue;
        g_autoptr(GArray) all = profile_sampled_spans(profile, i),
                          own = spans_intersect(all, range);
        offered_ns += (double)spans_length_ns(own) *
                      count_selected_cpus(query, profile_target(profile, i)->facts->cpu_count);
        g_array_append_vals(any, own->data, own->len);
    }
    spans_merge(any);
    // Only a machine's CPUs together are held to their time, so one's estimate can lie above it.
    if (query_filters_on(query, POINT_CPU) && offered_ns && cpu_ns > offered_ns)
        cpu_ns = offered_ns;
    return (struct cpu_use){spans_length_ns(any) ? cpu_ns / spans_length_ns(any) : (double)NAN,
                            offered_ns ? 100 * cpu_ns / offered_ns : (double)NAN};
}

int64_t activity_elapsed_ns(const struct query *query)
{
    g_autoptr(GArray) spans = select_runs(query, false);
    return spans_length_ns(spans);
}

int64_t activity_paused_ns(const struct query *query)
{
    g_autoptr(GArray) spans = select_runs(query, true);
    return activity_elapsed_ns(query) - spans_length_ns(spans);
}

int64_t activity_unpaused_ns(const struct query *query)
{
    return activity_elapsed_ns(query) - activity_paused_ns(query);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

GArray *activity_marks(const struct profile *profile)
{
    GArray *marks = g_array_new(false, false, sizeof(int64_t));
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        for (size_t j = 0; j < target->n_marks_host_ns; j++) {
            int64_t time_ns = target->marks_host_ns[j] - target->host_ns + target->host_wall_ns -
                              profile->start_wall_ns;
            time_ns = MAX(time_ns, 0);
            g_array_append_val(marks, time_ns);
        }
    }
    // Every recording has each mark, give or take the reading of two clocks.
    g_array_sort(marks, compare_times);
    for (size_t i = marks->len; i-- > 1;)
        if (g_array_index(marks, int64_t, i) - g_array_index(marks, int64_t, i - 1) < 1000000)
            g_array_remove_index(marks, i);
    return marks;
}

double activity_cpu_ns(const struct query *query)
{
    const struct profile *profile = query->profile;
    int metric = profile_find_metric(profile, METRIC_CPU_TIME);
    uint64_t counted_ns = 0;
    for (size_t i = 0; i < profile->targets->len && !query_is_partial(query); i++)
        counted_ns += profile_target(profile, i)->facts->cpu_ns;
    return metric >= 0 || counted_ns ? (double)(query_total(query, metric) + counted_ns) : NAN;
}

struct covering {
    int metric;
    GArray *spans;
};

static void add_span(void *context, const struct profile_sample *sample)
{
    const struct covering *covering = context;
    if (sample->metric == covering->metric)
        spans_add(covering->spans, sample->time_ns - sample->span_ns, sample->time_ns);
}

int64_t activity_covered_ns(const struct query *query, const char *metric)
{
    g_autoptr(GArray) spans = spans_new();
    query_each_sample(query, false, add_span,
                      &(struct covering){profile_find_metric(query->profile, metric), spans});
    spans_merge(spans);
    return spans_length_ns(spans);
}

struct gathering {
    int metric;
    GArray *stretches;
};

// A sample stands for the time before it.
static void add_stretch(void *context, const struct profile_sample *sample)
{
    struct gathering *gathering = context;
    int64_t weight = MIN(sample->weight, INT32_MAX * UINT64_C(1000));
    struct stretch stretch = {
        {sample->time_ns - weight, sample->time_ns}, sample->thread, sample->stack};
    if (sample->metric == gathering->metric)
        g_array_append_val(gathering->stretches, stretch);
}

static int compare_stretches(const void *a, const void *b)
{
    const struct stretch *first = a, *second = b;
    if (first->thread != second->thread)
        return first->thread < second->thread ? -1 : 1;
    return compare_times(&first->span.end_ns, &second->span.end_ns);
}

GArray *activity_stretches(const struct query *query)
{
    struct query sampled = *query;
    sampled.hides_unsampled = true;
    int metric = profile_find_metric(query->profile, METRIC_CPU_TIME);
    if (metric < 0)
        return NULL;
    GArray *stretches = g_array_new(false, false, sizeof(struct stretch));
    query_each_sample(&sampled, false, add_stretch, &(struct gathering){metric, stretches});
    g_array_sort(stretches, compare_stretches);
    // Samples come a little early or late. Each is moved up to the one before if it overlaps that
    // or nearly touches it, so that the jitter leaves no holes.
    for (size_t i = 0; i < stretches->len; i++) {
        struct stretch *stretch = &g_array_index(stretches, struct stretch, i);
        int64_t length_ns = stretch->span.end_ns - stretch->span.begin_ns;
        int64_t free_ns = i && stretch[-1].thread == stretch->thread ? stretch[-1].span.end_ns : 0;
        if (stretch->span.begin_ns - free_ns < length_ns / 2)
            stretch->span = (struct span){free_ns, free_ns + length_ns};
    }
    return stretches;
}

static void find_busy_spans(const struct query *query, GArray *host, GArray *targets)
{
    g_autoptr(GArray) stretches = activity_stretches(query);
    for (size_t i = 0; stretches && i < stretches->len; i++) {
        const struct stretch *stretch = &g_array_index(stretches, struct stretch, i);
        // An idle machine has interrupts too, not least for sonde's own link.
        if (profile_thread(query->profile, stretch->thread)->tid)
            g_array_append_val(profile_observes(profile_target_of(query->profile, stretch->thread))
                                   ? targets
                                   : host,
                               stretch->span);
    }
    spans_merge(host);
    spans_merge(targets);
}

bool activity_offload(const struct query *query, struct offload_times *times)
{
    bool has_side[2] = {false, false};
    // A target that is not being recorded is not known to be idle.
    struct query watched = *query;
    watched.end_ns = watched.end_ns ?: INT64_MAX;
    for (size_t i = 0; i < query->profile->targets->len; i++) {
        const struct profile_target *target = profile_target(query->profile, i);
        has_side[profile_observes(target)] |= target->facts->offload && target->facts->start_ns;
        if (profile_observes(target) && target->facts->start_ns && *target->facts->fault)
            watched.end_ns = MIN(watched.end_ns, MAX(target->end_ns, 1));
    }
    if (!has_side[0] || !has_side[1])
        return false;
    g_autoptr(GArray) run = select_runs(&watched, true), all_host = spans_new(),
                      all_targets = spans_new();
    find_busy_spans(&(struct query){.profile = query->profile}, all_host, all_targets);
    g_autoptr(GArray) host = spans_intersect(all_host, run),
                      targets = spans_intersect(all_targets, run);
    g_autoptr(GArray) both = spans_intersect(host, targets);
    times->both_ns = spans_length_ns(both);
    times->host_ns = spans_length_ns(host) - times->both_ns;
    times->target_ns = spans_length_ns(targets) - times->both_ns;
    times->neither_ns = spans_length_ns(run) - times->both_ns - times->host_ns - times->target_ns;
    return true;
}
