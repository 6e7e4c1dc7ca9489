// Where the CPU time goes.
#include "host/analysis/analysis.h"
#include "host/analysis/events.h"
#include "host/analysis/runtimes.h"
#include "host/query/activity.h"
#include "proto/format.h"

static bool follows_one_program(const struct profile *profile)
{
    const Pb__Target *first = profile_target(profile, 0)->facts;
    return first->launched && !first->offload && !*first->fault;
}

static void find_dominant(const struct query *query, double cpu_s, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    const struct dimension *by = DIMENSION_FUNCTION;
    g_autoptr(GPtrArray) groups = query_groups(query, &by, 1);
    const struct group *top = groups->pdata[0];
    const struct profile_frame *frame = profile_frame(profile, top->point.frame);
    double share = top->weights[profile_find_metric(profile, METRIC_CPU_TIME)] / 1e9 / cpu_s;
    if (share < 0.3 || !frame->addr || profile_module(profile, frame->module)->is_kernel)
        return;
    const char *name = profile_function(profile, frame->function)->name;
    g_autofree char *quoted = g_shell_quote(name),
                    *command = profile_report_command(profile, "hotspots");
    findings_add(findings, "dominant-function",
                 "%s takes %.0f%% of the CPU time by itself. To see where, run: %s -source-object "
                 "function=%s%s",
                 name, 100 * share, command, quoted, frame->line ? "" : " -group-by address");
}

static void find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    double elapsed_s = activity_unpaused_ns(query) / 1e9;
    if (elapsed_s < FINDINGS_MIN_S || query_is_partial(query) ||
        profile_find_metric(profile, METRIC_CPU_TIME) < 0)
        return;
    double cpu_s = query_named_total(query, METRIC_CPU_TIME) / 1e9;
    if (cpu_s < elapsed_s / 2 && follows_one_program(profile))
        findings_add(findings, "mostly-waiting",
                     "The CPU was used for only %.3f s of %.3f s. The rest was spent waiting, or "
                     "kept off a CPU by other programs. If it was waiting, faster code can "
                     "save at most %.0f%% of the run. To find out, %s",
                     cpu_s, elapsed_s, 100 * cpu_s / elapsed_s,
                     query_is_measured(profile, METRIC_WAIT_TIME)
                         ? "compare Wait Time with Preempted Time."
                         : "use: sonde collect threading");
    if (cpu_s >= FINDINGS_MIN_S)
        find_dominant(query, cpu_s, findings);
    if (follows_one_program(profile) && profile->targets->len == 1 &&
        profile_cpu_count(profile) > 1 && cpu_s >= elapsed_s / 2 && cpu_s < 1.1 * elapsed_s &&
        query_named_total(query, METRIC_PREEMPTED_TIME) / 1e9 <= 0.25 * cpu_s)
        findings_add(
            findings, "one-cpu",
            "On average %.2f of the %u CPUs were busy. If the work can be split, more threads "
            "could shorten the run.",
            cpu_s / elapsed_s, (unsigned)profile_cpu_count(profile));
    double kernel_s = findings_cpu_ns_where(query, "module", "vmlinux") / 1e9;
    g_autofree char *command = profile_report_command(profile, "hotspots");
    if (cpu_s >= FINDINGS_MIN_S && kernel_s > 0.3 * cpu_s)
        findings_add(findings, "kernel-bound",
                     "%.0f%% of the CPU time is in the kernel. To see which of your functions "
                     "cause it, run: %s -call-stack-mode user-only",
                     100 * kernel_s / cpu_s, command);
}

const struct analysis analysis_hotspots = {
    .name = "hotspots",
    .abbreviation = "hs",
    .older_names = {"hotspot", "lightweight-hotspots", "advanced-hotspots"},
    .description = "Finds the functions and call stacks that use the CPU",
    .source = "cpu",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_sampling_mode,
                                          &knob_sampler, &knob_enable_user_tasks, &knob_runtimes,
                                          &knob_event_config, &knob_tracepoints, NULL},
    .find = find,
};
