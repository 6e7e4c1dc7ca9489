#include "host/query/latency/latency.h"

#include "host/query/latency/distribution.h"
#include "host/query/latency/history.h"
#include "host/query/select/query_cache.h"

enum {
    // Usual cycles are taken in runs, which share the reading of thread states.
    USUAL_RUNS = 4,
    USUAL_IN_RUN = 16,
    MAX_KERNEL_STATES = 16,
};

// A stretch for which a thread's own work or wait lay on a late cycle's path.
struct visit {
    int64_t begin_ns, end_ns;
    uint32_t thread, late;
};

GArray *latency_trace(const struct latency *latency, const struct loop *loop, size_t number)
{
    const struct cycle *cycle = loop_cycle(loop, number);
    return paths_trace(latency->paths, loop->thread, cycle->begin_ns, cycle->end_ns,
                       loop->has_timer);
}

static struct tally *tally_usual(const struct latency *latency, const struct profile *profile,
                                 const struct loop *loop)
{
    struct tally *usual = tally_new();
    size_t count = loop->cycles->len;
    for (size_t run = 0; run < USUAL_RUNS; run++)
        for (size_t i = count * run / USUAL_RUNS, taken = 0;
             i < count * (run + 1) / USUAL_RUNS && taken < USUAL_IN_RUN; i++) {
            const struct cycle *cycle = loop_cycle(loop, i);
            if (cycle->is_unmeasured ||
                llabs(cycle_ns(cycle) - loop->usual_ns) > loop->usual_ns / 4)
                continue;
            g_autoptr(GArray) steps = latency_trace(latency, loop, i);
            tally_add(usual, profile, steps);
            taken++;
        }
    return usual;
}

static void add_visits(GArray *visits, const GArray *steps, uint32_t late)
{
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        // It takes the place of those that it waits for, so the first waker is always on the path.
        uint32_t threads[] = {step->first_waker, step->depth > 1 ? step->delayed : NO_THREAD};
        for (size_t j = 0; j < 2 && threads[j] != NO_THREAD; j++) {
            struct visit *last =
                visits->len ? &g_array_index(visits, struct visit, visits->len - 1) : NULL;
            if (last && last->late == late && last->thread == threads[j] &&
                last->end_ns == step->begin_ns)
                last->end_ns = step->end_ns;
            else
                g_array_append_vals(
                    visits, &(struct visit){step->begin_ns, step->end_ns, threads[j], late}, 1);
        }
    }
}

static int64_t unknown_ns(const GArray *steps)
{
    int64_t time_ns = 0;
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        time_ns += step->state == STEP_UNKNOWN ? step->end_ns - step->begin_ns : 0;
    }
    return time_ns;
}

// What a device has for a thread is often passed on by a thread of the kernel. If that was kept
// from its CPU, the cycle was due when that was woken.
static void begin_with_kernel_thread(const struct latency *latency, const struct profile *profile,
                                     const struct loop *loop, struct cycle *cycle)
{
    if (!cycle->waker || !profile_process_of(profile, cycle->waker - 1)->is_kernel ||
        cycle->is_unmeasured ||
        cycle->end_ns - cycle[-1].end_ns <= loop->limit_ns + loop->period_ns / 2)
        return;
    struct history *history = paths_history(latency->paths, loop->thread);
    int64_t due_ns = cycle->begin_ns;
    for (int i = 0; i < MAX_KERNEL_STATES && due_ns > cycle[-1].end_ns; i++) {
        history_look(history, due_ns, due_ns);
        const struct state_row *row =
            history_next(history_of_thread(history, cycle->waker - 1), due_ns - 1);
        if (!row || row->begin_ns >= due_ns || row->state == STATE_BLOCKED ||
            (row->state == STATE_RUNNING && due_ns - row->begin_ns > loop->limit_ns / 2))
            break;
        due_ns = MAX(row->begin_ns, cycle[-1].end_ns);
    }
    if (cycle->end_ns - due_ns > loop->limit_ns) {
        cycle->begin_ns = due_ns;
        cycle->is_late = true;
    }
}

static void explain_loop(struct latency *latency, const struct profile *profile,
                         const struct loop *loop, GArray *visits)
{
    owned(tally) usual = NULL;
    for (size_t i = 0; i < loop->cycles->len; i++) {
        struct cycle *cycle = loop_cycle(loop, i);
        if (i)
            begin_with_kernel_thread(latency, profile, loop, cycle);
        if (!cycle->is_late)
            continue;
        usual = usual ?: tally_usual(latency, profile, loop);
        g_autoptr(GArray) steps = latency_trace(latency, loop, i);
        // Where records are missing, the thread may have come back to its wait unseen.
        if (loop->stack && cycle_ns(cycle) - unknown_ns(steps) <= loop->limit_ns) {
            cycle->is_late = false;
            cycle->is_unmeasured = true;
            continue;
        }
        // Where the usual cycle is late too, all of it is the excess.
        bool is_usual = loop->usual_ns > loop->limit_ns && cycle_ns(cycle) < loop->usual_ns / 2 * 3;
        struct late_cycle late = {loop, i, causes_explain(profile, steps, is_usual ? NULL : usual)};
        add_visits(visits, steps, latency->late->len);
        g_array_append_val(latency->late, late);
    }
}

static int compare_visits(const void *a, const void *b)
{
    const struct visit *first = a, *second = b;
    return first->thread != second->thread
               ? (first->thread < second->thread ? -1 : 1)
               : distribution_compare(&first->begin_ns, &second->begin_ns);
}

// Drops the late cycles of which half the excess or more lies on other threads' late paths.
static void drop_workers(struct latency *latency, GArray *visits)
{
    g_array_sort(visits, compare_visits);
    struct late_cycle *all = (struct late_cycle *)(void *)latency->late->data;
    const struct visit *first = (void *)visits->data, *end = first + visits->len;
    for (struct late_cycle *late = all; late < all + latency->late->len; late++) {
        struct cycle *cycle = loop_cycle(late->loop, late->number);
        uint32_t thread = late->loop->thread;
        while (first < end && (first->thread < thread ||
                               (first->thread == thread && first->end_ns <= cycle->begin_ns)))
            first++;
        int64_t covered_ns = 0, from_ns = cycle->begin_ns;
        for (const struct visit *visit = first;
             visit < end && visit->thread == thread && visit->begin_ns < cycle->end_ns; visit++) {
            int64_t to_ns = MIN(visit->end_ns, cycle->end_ns);
            if (all[visit->late].loop == late->loop ||
                !late_cycle_times(&all[visit->late])->is_late || to_ns <= from_ns)
                continue;
            covered_ns += to_ns - MAX(from_ns, visit->begin_ns);
            from_ns = to_ns;
        }
        int64_t excess_ns = cycle_ns(cycle) - MIN(late->loop->usual_ns, late->loop->limit_ns);
        cycle->is_late = 2 * covered_ns < excess_ns;
    }
    size_t kept = 0;
    for (size_t i = 0; i < latency->late->len; i++)
        if (late_cycle_times(&all[i])->is_late)
            all[kept++] = all[i];
    g_array_set_size(latency->late, kept);
}

static int compare_late(const void *a, const void *b)
{
    return distribution_compare(&(int64_t){cycle_ns(late_cycle_times(b))},
                                &(int64_t){cycle_ns(late_cycle_times(a))});
}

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
    struct latency latency = {
        query->deadline_ns, loops_find(profile, query->deadline_ns),
        g_array_sized_new(false, false, sizeof(struct late_cycle), 1), paths_new(profile),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)time_mask_free)};
    g_autoptr(GArray) visits = g_array_sized_new(false, false, sizeof(struct visit), 1);
    for (size_t i = 0; i < latency.loops->len; i++)
        explain_loop(&latency, profile, &g_array_index(latency.loops, struct loop, i), visits);
    drop_workers(&latency, visits);
    g_array_sort(latency.late, compare_late);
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
    struct loop_figures figures = {0, 0, distribution_new(), distribution_new(),
                                   distribution_new()};
    for (size_t i = 0; i < loop->cycles->len; i++) {
        const struct cycle *cycle = loop_cycle(loop, i);
        if (!latency_admits_cycle(query, loop, i))
            continue;
        figures.cycles++;
        figures.late_cycles += cycle->is_late;
        if (cycle->run_ns >= 0)
            distribution_add(figures.wake_ups, cycle->run_ns - cycle->begin_ns);
        if (!cycle->is_unmeasured)
            distribution_add(figures.lengths, cycle_ns(cycle));
        if (i && loop->period_ns && !cycle[-1].is_unmeasured)
            distribution_add(figures.jitters,
                             llabs(MAX(cycle->run_ns, cycle->begin_ns) -
                                   MAX(cycle[-1].run_ns, cycle[-1].begin_ns) - loop->period_ns));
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
    return !late->len || error_fail(error, "%u %s late. To see why, run: sonde report late-cycles",
                                    late->len, late->len == 1 ? "cycle was" : "cycles were");
}
