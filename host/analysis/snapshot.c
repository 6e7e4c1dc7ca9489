#include "host/analysis/snapshot.h"

#include "host/analysis/advice.h"
#include "host/analysis/analysis.h"
#include "host/analysis/runtimes.h"
#include "host/query/activity.h"
#include "host/query/bottleneck.h"

// Below this share of the run, a limit is none.
#define LEAST_SHARE 0.1
// Time that is only lost outweighs CPU time, of which some is the work itself.
#define LOSS_WEIGHT 1.5

enum {
    ATTACH_S = 5,
    LOOP_WAKEUPS = 20, // by a timer, that make a loop
};

void verdict_free(struct verdict *verdict)
{
    if (!verdict)
        return;
    g_free(verdict->evidence);
    g_free(verdict->command);
    g_free(verdict);
}

static struct verdict *verdict_new(const struct query *query, const char *bound_by,
                                   const char *analysis, char *evidence)
{
    bool keeps_subject = !g_str_equal(analysis, "system-overview");
    struct verdict verdict = {bound_by, evidence,
                              advice_collect(query->profile, analysis, keeps_subject, NULL)};
    return g_memdup2(&verdict, sizeof verdict);
}

// Without perf events, `latency` refuses to run.
static bool suits_latency(const struct query *query, const struct bottleneck *times)
{
    return times->timer_wakeups >= LOOP_WAKEUPS &&
           !profile_is_polled(profile_target(query->profile, 0)->facts);
}

static struct verdict *judge_memory(const struct query *query, const struct bottleneck *times,
                                    bool is_machine)
{
    double most_s = MAX(MAX(times->allocating_s, times->swapping_s), times->stalled_s);
    if (most_s == times->stalled_s)
        return verdict_new(
            query, "memory", "memory-access",
            g_strdup_printf("%.0f%% of its CPU time goes into copying memory or waiting for it",
                            100 * times->stalled_s / times->cpu_s));
    return verdict_new(
        query, "memory", is_machine ? "system-overview" : "memory-consumption",
        most_s == times->swapping_s
            ? g_strdup_printf("it waited %.3f s for pages while the machine was short of memory",
                              most_s)
            : g_strdup_printf(
                  "%.0f%% of its CPU time goes into allocating memory and into page faults",
                  100 * most_s / times->cpu_s));
}

static struct verdict *judge_scheduling(const struct query *query, const struct bottleneck *times,
                                        bool is_machine)
{
    bool is_own = !is_machine && times->crowded_s > times->ready_s / 2;
    return verdict_new(
        query, "scheduling",
        is_own                                       ? "threading"
        : suits_latency(query, times) && !is_machine ? "latency"
                                                     : "system-overview",
        g_strdup_printf(
            "its threads were ready but had no CPU for %.3f s, beside %.3f s of running%s",
            times->ready_s, times->cpu_s,
            is_own       ? ". Mostly they kept each other from it"
            : is_machine ? ""
                         : ". Other programs had it"));
}

struct verdict *snapshot_judge(const struct query *query)
{
    const Pb__Target *target = profile_target(query->profile, 0)->facts;
    bool is_machine = strstr(target->subject_options, " -analyze-system");
    struct bottleneck times = bottleneck_measure(query);
    double elapsed_s = activity_unpaused_ns(query) / 1e9;
    double memory_s = times.allocating_s + times.stalled_s;
    double cpu = times.cpu_s - memory_s - times.spinning_s - times.moving_s,
           io = times.io_s + times.moving_s;
    double locks = LOSS_WEIGHT * (times.lock_s + times.spinning_s),
           scheduling = LOSS_WEIGHT * (times.ready_s - times.waking_s);
    double memory = LOSS_WEIGHT * (memory_s + times.swapping_s);
    double most = MAX(MAX(MAX(cpu, io), MAX(locks, scheduling)), memory);
    if (!(most > LEAST_SHARE * elapsed_s))
        return verdict_new(
            query, "nothing",
            is_machine                     ? "system-overview"
            : suits_latency(query, &times) ? "latency"
                                           : "threading",
            g_strdup_printf(
                "it used %.3f s of CPU time in %.3f s, and otherwise slept or waited for work",
                times.cpu_s, elapsed_s));
    if (most == scheduling)
        return judge_scheduling(query, &times, is_machine);
    if (most == memory)
        return judge_memory(query, &times, is_machine);
    if (most == locks)
        return verdict_new(
            query, "locks", "threading",
            g_strdup_printf(
                "its threads spent %.3f s waiting for locks, beside %.3f s of other work",
                times.lock_s + times.spinning_s, times.cpu_s - times.spinning_s));
    if (most == io)
        return verdict_new(
            query, "io", "io",
            g_strdup_printf("it waited %.3f s for I/O and ran %.3f s in %s for "
                            "it, beside %.3f s of other work",
                            times.io_s, times.moving_s,
                            target->kernel_sampled ? "calls" : "the kernel, most likely",
                            times.cpu_s - times.moving_s));
    return verdict_new(
        query, "cpu", "hotspots",
        g_strdup_printf("it used %.3f s of CPU time in a run of %.3f s", times.cpu_s, elapsed_s));
}

static void find(const struct query *query, GPtrArray *findings)
{
    static const char *const phrases[][2] = {{"cpu", "the CPU"}, {"io", "I/O"}};
    owned(verdict) verdict = snapshot_judge(query);
    const char *limit = verdict->bound_by;
    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        limit = g_str_equal(limit, phrases[i][0]) ? phrases[i][1] : limit;
    findings_add(findings, "bound-by", "It is bound by %s: %s. Next, run: %s", limit,
                 verdict->evidence, verdict->command);
    if (!profile_target(query->profile, 0)->facts->kernel_sampled)
        findings_add(findings, "rough-verdict",
                     "Without root, waits for disks and the kernel's work on memory are estimates. "
                     "For a surer verdict, rerun with -sudo.");
}

const struct analysis analysis_snapshot = {
    .name = "performance-snapshot",
    .abbreviation = "ps",
    .description = "Says what limits a program, and which analysis to run next",
    .source = "snapshot",
    .events =
        "page-faults:sa=997,?cycles:sa=20000003,?instructions:sa=20000003,?cache-misses:sa=200003",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_stack_size,
                                          &knob_stack_data, &knob_enable_stack_collection,
                                          &knob_sampler, &knob_runtimes, NULL},
    .find = find,
    .interval_ms = "5",
    .subject = OF_PROGRAM_OR_MACHINE,
    .duration_s = ATTACH_S,
};
