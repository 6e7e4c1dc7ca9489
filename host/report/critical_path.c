// What a thread's progress depended on, step by step.
#include "host/query/latency/latency.h"
#include "host/report/latency.h"

enum column_index {
    START,
    DURATION,
    THREAD,
    STATE,
    FUNCTION,
    OBJECT,
    CAUSE,
    DELAYED,
    CPU,
    CYCLE,
};

// `number` is that of their cycle, or unknown.
static void add_steps(struct table *table, const struct profile *profile, GArray *steps,
                      double number)
{
    causes_join_steps(profile, steps);
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        struct value *values = table_add_row(table, 0)->values;
        values[START] = value_of_precise_ns(step->begin_ns);
        values[DURATION] = value_of_precise_ns(step->end_ns - step->begin_ns);
        values[THREAD] = latency_thread_value(profile, step->thread);
        values[STATE] = value_borrow(step_state_name(step->state));
        values[FUNCTION] = latency_function_value(profile, causes_frame(profile, step), step->name);
        values[OBJECT] = value_borrow(profile_label(profile, step->object)->name);
        values[CAUSE] = value_borrow(cause_name(causes_blame(profile, step).cause));
        values[DELAYED] = latency_thread_value(
            profile, step->delayed == step->thread ? NO_THREAD : step->delayed);
        values[CPU] = value_number(VALUE_COUNT, step->cpu ? step->cpu - 1 : VALUE_UNKNOWN);
        values[CYCLE] = value_number(VALUE_COUNT, number);
    }
}

static void add_cycles(struct table *table, const struct query *query)
{
    g_autoptr(GPtrArray) loops = latency_select_loops(query);
    for (size_t i = 0; i < loops->len; i++) {
        const struct loop *loop = loops->pdata[i];
        for (size_t number = 0; number < loop->cycles->len; number++) {
            if (!latency_admits_cycle(query, loop, number))
                continue;
            const struct cycle *cycle = loop_cycle(loop, number);
            g_autoptr(GArray) steps = paths_trace(
                latency_of(query)->paths, loop->thread, MAX(cycle->begin_ns, query->begin_ns),
                MIN(cycle->end_ns, query->end_ns ?: INT64_MAX),
                loop->has_timer && cycle->begin_ns >= query->begin_ns);
            add_steps(table, query->profile, steps, number);
        }
    }
}

// The only one that is selected and lives in that time, or else the only such one that cycles.
static bool choose_thread(const struct query *query, uint32_t *thread, GError **error)
{
    size_t count = 0;
    for (uint32_t i = 0; i < query->profile->threads->len; i++) {
        const struct profile_thread *row = profile_thread(query->profile, i);
        if (row->tid && row->end_ns > query->begin_ns &&
            row->start_ns < (query->end_ns ?: INT64_MAX) && latency_admits_thread(query, i) &&
            !count++)
            *thread = i;
    }
    g_autoptr(GPtrArray) loops = count > 1 ? latency_select_loops(query) : NULL;
    if (loops && loops->len == 1)
        *thread = ((struct loop *)loops->pdata[0])->thread;
    return count == 1 || (loops && loops->len == 1) ||
           error_usage(error,
                       "a critical path is one thread's, and %zu are selected in that time. Choose "
                       "one with -filter thread=TID. To list them, use hotspots -group-by thread.",
                       count);
}

static struct table *tabulate(const struct report_request *request, GError **error)
{
    const struct query *query = &request->query;
    uint32_t thread = 0;
    if (!latency_check_request(request, error))
        return NULL;
    if (!query->mask && !query->begin_ns && !query->end_ns) {
        error_usage(error, "say which path with -filter cycle=N, -filter cycle=late or "
                           "-time-filter BEGIN:END.");
        return NULL;
    }
    if (!query->mask && !choose_thread(query, &thread, error))
        return NULL;
    struct table *table = table_of_titles(
        (const char *[]){"Start", "Duration", "Thread", "State", "Function", "Sync Object", NULL});
    table_column(table, DURATION)->adds_up = true;
    table_add_column(table, "Cause", COLUMN_DETAIL);
    table_add_column(table, "Delayed Thread", COLUMN_DETAIL);
    table_add_column(table, "CPU", COLUMN_DETAIL);
    table_add_column(table, "Cycle", COLUMN_DETAIL);
    if (query->mask) {
        add_cycles(table, query);
        return table;
    }
    table_column(table, CYCLE)->hidden = true;
    const struct profile_thread *row = profile_thread(query->profile, thread);
    g_autoptr(GArray) steps =
        paths_trace(latency_of(query)->paths, thread, MAX(query->begin_ns, row->start_ns),
                    MIN(query->end_ns ?: INT64_MAX, row->end_ns), false);
    add_steps(table, query->profile, steps, VALUE_UNKNOWN);
    return table;
}

const struct report report_critical_path = {
    .name = "critical-path",
    .description = "What one cycle, or a thread in some time, had to wait for, step by step",
    .if_empty = "no cycle matches the filters. To count them, run: sonde report latency",
    .tabulate = tabulate,
};
