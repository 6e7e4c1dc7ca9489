// Why threads wait, and how well they share the CPUs.
#include <inttypes.h>

#include "host/analysis/analysis.h"
#include "host/analysis/runtimes.h"
#include "host/query/activity.h"
#include "proto/format.h"

// In place of FINDINGS_MIN_S.
#define MIN_ELAPSED_S 0.1

static bool is_lock(const struct profile_label *object)
{
    return g_str_equal(object->detail, "Mutex") || g_str_equal(object->detail, "Read-Write Lock");
}

static const struct profile_label *label_of(const struct profile *profile,
                                            const struct group *group, Pb__Tags__Kind kind)
{
    return profile_label(profile, profile_tags(profile, group->point.tags)->labels[kind]);
}

static char *command_for(const struct profile *profile, const struct profile_label *object)
{
    g_autofree char *report = profile_report_command(profile, "callstacks");
    g_autofree char *filter = g_strconcat("sync-object=", object->name, NULL),
                    *quoted = g_shell_quote(filter);
    return g_strdup_printf("%s -filter %s", report, quoted);
}

static void find_locks(const struct query *query, double elapsed_s, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    struct query ranked = *query;
    ranked.metric = profile_find_metric(profile, METRIC_IDLE_WAIT_TIME) + 1;
    int waited = profile_find_metric(profile, METRIC_WAIT_TIME);
    g_autoptr(GPtrArray) objects = query_groups_split(
        &ranked, (const struct dimension *[]){dimension_find("sync-object", NULL)}, 1,
        dimension_find("waker", NULL));
    bool has_contention = false;
    for (size_t i = 0; i < objects->len && ranked.metric && waited >= 0; i++) {
        const struct group *group = objects->pdata[i];
        const struct profile_label *object = label_of(profile, group, PB__TAGS__KIND__SYNC_OBJECT);
        double idle_s = group->weights[ranked.metric - 1] / 1e9, stuck_s = 0;
        for (size_t j = 0; j < group->parts->len; j++) {
            const struct group *part = group->parts->pdata[j];
            if (g_str_equal(label_of(profile, part, PB__TAGS__KIND__WAKER)->name, WAKER_NONE_YET))
                stuck_s += part->weights[waited] / 1e9;
        }
        g_autofree char *command = is_lock(object) ? command_for(profile, object) : NULL;
        if (command && stuck_s > MIN(elapsed_s / 2, 2))
            findings_add(findings, "never-woken",
                         "When sampling ended, threads had been waiting on %s for %.3f s without "
                         "getting it. That may be a deadlock. To see where, run: %s",
                         object->name, stuck_s, command);
        else if (command && !has_contention && (has_contention = idle_s > 0.1 * elapsed_s))
            findings_add(findings, "lock-contention",
                         "Threads waited %.3f s on %s while a CPU was free, in a run of %.3f s. "
                         "Hold it for less time, or split it. To see who waits, run: %s",
                         idle_s, object->name, elapsed_s, command);
    }
}

static void find_in_source(const Pb__Threading *facts, GPtrArray *findings)
{
    if (facts->source == PB__THREADING__SOURCE__SWITCH_TIMES)
        findings_add(findings, "estimated-waits",
                     "Each thread's wait time and count are exact, but the stacks and objects of "
                     "waits under 10 ms are estimates from polling. For exact ones, rerun with "
                     "-sudo, or set kernel.perf_event_paranoid to 1.");
    if (facts->source == PB__THREADING__SOURCE__POLLING)
        findings_add(findings, "estimated-waits",
                     "Without perf events, all waits are estimates from polling each thread's "
                     "state, and Wait Count counts only those that were seen. For exact ones, "
                     "rerun with -sudo, or set kernel.perf_event_paranoid to 1.");
    if (facts->matched_waits)
        findings_add(findings, "sampled-waits",
                     "Threads switched so often that sonde took only a sample of their stacks. "
                     "Each thread's wait time and count are exact, but %" PRIu64
                     " waits have the stack and object of a similar wait of the same thread.",
                     facts->matched_waits);
    if (facts->lost_switches)
        findings_add(findings, "lost-switches",
                     "Up to %" PRIu64 " records of context switches were lost, so some waits are "
                     "missing and some are joined. Lower -knob stack-size.",
                     facts->lost_switches);
}

static void find_unplaced(const struct query *query, GPtrArray *findings)
{
    struct query placed = *query;
    placed.hides_unsampled = true;
    double all_ns = query_named_total(query, METRIC_WAIT_TIME),
           rest_ns = all_ns - query_named_total(&placed, METRIC_WAIT_TIME);
    if (rest_ns > 0.05 * all_ns && rest_ns > 1e7)
        findings_add(findings, "unplaced-waits",
                     "%.0f%% of the wait time is " FUNCTION_UNSAMPLED
                     ": it was measured, but its stacks were dropped or not caught.",
                     100 * rest_ns / all_ns);
}

static void find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    double elapsed_s = activity_unpaused_ns(query) / 1e9;
    double cpu_s = query_named_total(query, METRIC_CPU_TIME) / 1e9;
    double preempted_s = query_named_total(query, METRIC_PREEMPTED_TIME) / 1e9,
           spin_s = query_named_total(query, METRIC_SPIN_TIME) / 1e9;
    if (elapsed_s >= MIN_ELAPSED_S)
        find_locks(query, elapsed_s, findings);
    if (cpu_s >= MIN_ELAPSED_S && preempted_s > 0.25 * cpu_s)
        findings_add(findings, "oversubscribed",
                     "Threads were ready but had no CPU for %.3f s, beside %.3f s of running. Stop "
                     "other work on the machine, widen their affinity, or, if they outnumber the "
                     "CPUs, use fewer.",
                     preempted_s, cpu_s);
    g_autofree char *command = profile_report_command(profile, "callstacks");
    if (cpu_s >= MIN_ELAPSED_S && spin_s > 0.1 * cpu_s)
        findings_add(findings, "spinning",
                     "%.0f%% of the CPU time is spent spinning, which does no work. To see where, "
                     "run: %s -metric spin-time",
                     100 * spin_s / cpu_s, command);
    find_unplaced(query, findings);
    size_t first = findings->len;
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->facts->threading)
            find_in_source(profile_target(profile, i)->facts->threading, findings);
    findings_mark_whole_run(findings, first);
}

const struct analysis analysis_threading = {
    .name = "threading",
    .abbreviation = "tr",
    .older_names = {"concurrency", "locksandwaits"},
    .description = "Finds what threads wait for, and how many CPUs they keep busy",
    .source = "waits",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_sampling_mode,
                                          &knob_sampler, &knob_enable_user_tasks, &knob_runtimes,
                                          &knob_tracepoints, NULL},
    .find = find,
};
