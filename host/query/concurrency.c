#include "host/query/concurrency.h"

#include "host/profile/spans.h"
#include "host/query/states.h"

enum {
    MIN_GAP_NS = 100000000 // less than a batch
};

struct change {
    int64_t time_ns;
    enum thread_state state;
    int by;
};

static int compare_changes(const void *a, const void *b)
{
    const struct change *first = a, *second = b;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

// STATE_UNKNOWN counts the spans in which the target was recorded.
static GArray *list_changes(const struct query *query, const struct profile_target *target)
{
    GArray *changes = g_array_new(false, false, sizeof(struct change));
    g_autoptr(GArray) rows = states_select(query), spans = spans_new();
    profile_add_run(spans, target, true);
    for (size_t i = 0; i < spans->len; i++) {
        const struct span *span = &g_array_index(spans, struct span, i);
        int64_t begin_ns = MAX(span->begin_ns, query->begin_ns);
        int64_t end_ns = CLAMP(query->end_ns ?: INT64_MAX, begin_ns, MAX(span->end_ns, begin_ns));
        g_array_append_vals(
            changes, (struct change[]){{begin_ns, STATE_UNKNOWN, 1}, {end_ns, STATE_UNKNOWN, -1}},
            2);
    }
    for (size_t i = 0; i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        if (row->state != STATE_BLOCKED && profile_target_of(query->profile, row->thread) == target)
            g_array_append_vals(
                changes,
                (struct change[]){{row->begin_ns, row->state, 1}, {row->end_ns, row->state, -1}},
                2);
    }
    g_array_sort(changes, compare_changes);
    return changes;
}

static void add_up(const GArray *changes, struct concurrency *concurrency)
{
    int64_t counts[STATE_BLOCKED] = {0}, now_ns = 0;
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        int64_t step_ns = counts[STATE_UNKNOWN] > 0 ? change->time_ns - now_ns : 0;
        concurrency->busy_ns[MIN((size_t)counts[STATE_RUNNING], concurrency->count - 1)] += step_ns;
        concurrency->oversubscribed_ns += counts[STATE_READY] ? step_ns : 0;
        counts[change->state] += change->by;
        now_ns = change->time_ns;
    }
}

// Where records are missing, no states are known, and that is not the same as no busy CPU.
static bool has_gaps(const struct profile_target *target)
{
    g_autoptr(GArray) spans = spans_new();
    profile_add_run(spans, target, true);
    double missing_ns = spans_length_ns(spans);
    for (size_t i = 0; i < target->facts->threading->n_busy_ns; i++)
        missing_ns -= target->facts->threading->busy_ns[i];
    return missing_ns > MIN_GAP_NS;
}

static bool has_states(const struct query *query, const struct profile_target *target)
{
    if (query_filters_on(query, ~POINT_THREAD))
        return false;
    bool has_thread = false;
    for (uint32_t i = 0; i < query->profile->threads->len && !has_thread; i++)
        has_thread = profile_target_of(query->profile, i) == target &&
                     query_admits(query, &(struct point){.thread = i}, POINT_THREAD);
    // Polling finds how long a thread was ready, but not when.
    return has_thread && target->states && states_can_export(query) && !has_gaps(target) &&
           target->facts->threading->source != PB__THREADING__SOURCE__POLLING;
}

struct concurrency *concurrency_of(const struct query *query, const struct profile_target *target)
{
    const Pb__Threading *whole = target->facts->threading;
    bool is_partial = query_is_partial(query);
    if (!whole || !whole->n_busy_ns || (is_partial && !has_states(query, target)))
        return NULL;
    size_t size = whole->n_busy_ns * sizeof *whole->busy_ns;
    struct concurrency *concurrency = g_malloc0(sizeof *concurrency + size);
    concurrency->count = whole->n_busy_ns;
    if (is_partial) {
        g_autoptr(GArray) changes = list_changes(query, target);
        add_up(changes, concurrency);
    } else {
        memcpy(concurrency->busy_ns, whole->busy_ns, size);
        concurrency->oversubscribed_ns = whole->oversubscribed_ns;
    }
    return concurrency;
}
