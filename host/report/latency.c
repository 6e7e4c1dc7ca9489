// The threads that cycle, and their late cycles.
#include "host/report/latency.h"

#include "host/query/latency/delays.h"
#include "host/query/latency/distribution.h"
#include "host/query/select/triggers.h"

struct value latency_thread_value(const struct profile *profile, uint32_t thread)
{
    return thread == NO_THREAD ? value_borrow("")
                               : value_text(dimension_label(dimension_find("thread", NULL), profile,
                                                            &(struct point){.thread = thread}));
}

struct value latency_function_value(const struct profile *profile, uint32_t frame, const char *name)
{
    return value_borrow(
        frame == NO_FRAME
            ? name ?: ""
            : profile_function(profile, profile_frame(profile, frame)->function)->name);
}

static struct value known_time(int64_t time_ns)
{
    return value_of_precise_ns(time_ns < 0 ? VALUE_UNKNOWN : time_ns);
}

static void add_details(struct table *table, const char *const *titles)
{
    for (; *titles; titles++)
        table_add_column(table, *titles, COLUMN_DETAIL);
}

static bool has_several_windows(const struct profile *profile)
{
    return profile->targets->len > 1 && profile_has_window(profile_target(profile, 0));
}

static void add_trigger_column(struct table *table, const struct profile *profile)
{
    if (has_several_windows(profile))
        table_add_column(table, "Trigger", COLUMN_MAIN);
}

static void fill_trigger(struct value *value, const struct profile *profile,
                         const struct loop *loop)
{
    if (has_several_windows(profile))
        *value = value_number(VALUE_COUNT,
                              triggers_first_of(profile, profile_target_of(profile, loop->thread))
                                  ?: VALUE_UNKNOWN);
}

struct table *latency_tabulate_loops(const struct query *query)
{
    static const unsigned percents[] = {50, 99, 100};
    const struct profile *profile = query->profile;
    struct table *table = table_of_titles((const char *[]){
        "Thread", "Period", "Cycles", "Late Cycles", "Wake-up Latency:p50", "Wake-up Latency:p99",
        "Wake-up Latency:Max", "Cycle Time:p50", "Cycle Time:p99", "Cycle Time:Max", NULL});
    add_details(table, (const char *[]){"Jitter", "Deadline", "Regular Wait", "Process", NULL});
    add_trigger_column(table, profile);
    g_autoptr(GPtrArray) loops = latency_select_loops(query);
    for (size_t i = 0; i < loops->len; i++) {
        const struct loop *loop = loops->pdata[i];
        owned(loop_figures) figures = loop_figures_new(query, loop);
        struct value *values = table_add_row(table, 0)->values;
        *values++ = latency_thread_value(profile, loop->thread);
        *values++ = known_time(loop->period_ns ?: -1);
        *values++ = value_number(VALUE_COUNT, figures->cycles);
        *values++ = value_number(VALUE_COUNT, figures->late_cycles);
        for (size_t j = 0; j < 2 * G_N_ELEMENTS(percents); j++)
            *values++ = known_time(
                distribution_at(j < 3 ? figures->wake_ups : figures->lengths, percents[j % 3]));
        *values++ = known_time(distribution_at(figures->jitters, 99));
        *values++ = known_time(loop->limit_ns);
        *values++ = value_borrow(profile_label(profile, loop->label)->name);
        *values++ = value_borrow(profile_process_of(profile, loop->thread)->name);
        fill_trigger(values, profile, loop);
    }
    return table;
}

// Fills in Cause, Cause Thread and Cause Function, and returns what follows.
static struct value *fill_blame(struct value *values, const struct profile *profile,
                                const struct blame *blame)
{
    *values++ = value_borrow(cause_name(blame->cause));
    *values++ = blame->cause == CAUSE_INTERRUPT ? value_borrow(blame->name)
                : blame->cause == CAUSE_PREEMPTED && blame->thread == NO_THREAD
                    ? value_borrow(WAKER_STRANGER)
                    : latency_thread_value(profile, blame->thread);
    *values++ = latency_function_value(profile, blame->frame, blame->cause ? blame->name : NULL);
    return values;
}

struct table *latency_tabulate_late_cycles(const struct query *query)
{
    const struct profile *profile = query->profile;
    struct table *table = table_of_titles(
        (const char *[]){"Thread", "Cycle", "Start", "Cycle Time", "Usual Time", "Missed Periods",
                         "Cause", "Cause Thread", "Cause Function", "Sync Object", NULL});
    add_details(table, (const char *[]){"Cause Time", "Wake-up Latency", NULL});
    add_trigger_column(table, profile);
    g_autoptr(GPtrArray) all = latency_select_late(query);
    for (size_t i = 0; i < all->len; i++) {
        const struct late_cycle *late = all->pdata[i];
        const struct cycle *cycle = late_cycle_times(late);
        const struct step *step = &late->why.step;
        int64_t missed = cycle->period_ns ? cycle_ns(cycle) / cycle->period_ns : -1;
        bool has_object = step->depth || step->state >= STEP_WAITING;
        struct value *values = table_add_row(table, 0)->values;
        *values++ = latency_thread_value(profile, late->loop->thread);
        *values++ = value_number(VALUE_COUNT, late->number);
        *values++ = known_time(cycle->begin_ns);
        *values++ = known_time(cycle_ns(cycle));
        *values++ = known_time(late->loop->usual_ns);
        *values++ = value_number(VALUE_COUNT, missed < 0 ? VALUE_UNKNOWN : missed);
        values = fill_blame(values, profile, &late->why.blame);
        *values++ = value_borrow(
            profile_label(profile, has_object ? step->first_object ?: step->object : 0)->name);
        *values++ = known_time(late->why.excess_ns);
        *values++ = known_time(cycle->run_ns < 0 ? -1 : cycle->run_ns - cycle->begin_ns);
        fill_trigger(values, profile, late->loop);
    }
    return table;
}

struct table *latency_tabulate_delays(const struct query *query, size_t count)
{
    struct table *table = table_of_titles((const char *[]){"Thread", "Start", "Delay", "Cause",
                                                           "Cause Thread", "Cause Function", NULL});
    g_autoptr(GArray) delays = delays_longest(query, count);
    for (size_t i = 0; i < delays->len; i++) {
        const struct delay *delay = &g_array_index(delays, struct delay, i);
        struct value *values = table_add_row(table, 0)->values;
        *values++ = latency_thread_value(query->profile, delay->thread);
        *values++ = known_time(delay->begin_ns);
        *values++ = known_time(delay->end_ns - delay->begin_ns);
        fill_blame(values, query->profile, &delay->why.blame);
    }
    return table;
}

bool latency_check_request(const struct report_request *request, GError **error)
{
    const struct profile *profile = request->query.profile;
    if (request->group_count)
        return error_usage(error, "this report's rows are fixed. Leave out -group-by.");
    if (query_filters_on(&request->query, ~(POINT_THREAD | POINT_CYCLE)))
        return error_usage(error, "cycles can be filtered only by their thread, process, target, "
                                  "rank, number and time.");
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Threading *threading = profile_target(profile, i)->facts->threading;
        if (threading && threading->matched_waits)
            return error_fail(error,
                              "only some of the result's waits have stacks of their own, and "
                              "cycles need all. They take: sonde collect latency");
    }
    return profile_target(profile, 0)->facts->threading ||
           error_fail(error, "the result has no thread states, and so no cycles. They take: sonde "
                             "collect latency");
}

static struct table *tabulate_loops(const struct report_request *request, GError **error)
{
    return latency_check_request(request, error) ? latency_tabulate_loops(&request->query) : NULL;
}

static struct table *tabulate_late_cycles(const struct report_request *request, GError **error)
{
    return latency_check_request(request, error) ? latency_tabulate_late_cycles(&request->query)
                                                 : NULL;
}

const struct report report_latency = {
    .name = "latency",
    .description = "Each thread that cycles, with its period, wake-up latency and cycle time",
    .if_empty = "there is no periodic thread in what was selected. The summary has the longest "
                "scheduling delays.",
    .tabulate = tabulate_loops,
};

const struct report report_late_cycles = {
    .name = "late-cycles",
    .description = "The late cycles and their causes, worst first",
    .if_empty = "no selected cycle was late.",
    .tabulate = tabulate_late_cycles,
};
