#include "host/analysis/quality.h"

#include <inttypes.h>

#include "host/query/select/triggers.h"
#include "proto/format.h"

enum {
    MAX_NAMES = 5,
    FEW_SAMPLES = 100,
};

static void find_losses(const Pb__Target *target, const char *where, GPtrArray *findings)
{
    if (profile_is_imported(target) && (target->lost_in_ring || target->throttled)) {
        findings_add(findings, "lost-in-ring",
                     "%sperf lost %" PRIu64 " records and was throttled %" PRIu64
                     " times. Record with a larger -m or a lower -F.",
                     where, target->lost_in_ring, target->throttled);
        return;
    }
    if (target->lost_in_ring)
        findings_add(findings, "lost-in-ring",
                     "%s%" PRIu64 " %s lost because the agent could not keep up. Raise "
                     "-knob sampling-interval, or lower -knob stack-size.",
                     where, target->lost_in_ring,
                     target->lost_in_ring == 1 ? "sample was" : "samples were");
    if (target->lost_tracepoints)
        findings_add(findings, "lost-tracepoints",
                     "%s%" PRIu64 " hits of tracepoints are missing from their counts, because the "
                     "agent or the link could not keep up. Name fewer, or rarer ones.",
                     where, target->lost_tracepoints);
    if (target->backup_samples > 0.01 * target->samples)
        findings_add(findings, "backup-samples",
                     "%sAt times the agent could not keep up, as beside a busy real-time thread, "
                     "or the kernel suspended sampling. %" PRIu64 " samples of a slower clock "
                     "stand for that time. Its functions are right, but rougher, and deep stacks "
                     "are cut. To avoid that, give the agent a CPU with -agent-cpu.",
                     where, target->backup_samples);
    if (target->uncopied_samples)
        findings_add(findings, "device-memory",
                     "%s%" PRIu64 " samples have no callers. A program on the target uses a "
                     "device that may have registers, and copying a thread's stack might have read "
                     "them. Their own functions are right. For whole stacks, run hotspots on one "
                     "program. If that is the driver, add -knob sampler=ptrace, or have it map the "
                     "device after it has started its threads.",
                     where, target->uncopied_samples);
    if (target->stolen_ns > 0.02 * (target->end_ns - target->start_ns))
        findings_add(findings, "stolen-time",
                     "%sA hypervisor took the CPU from running threads for %.3f s. CPU time leaves "
                     "that out, and elapsed time does not.",
                     where, target->stolen_ns / 1e9);
    if (target->tick_ns)
        findings_add(findings, "coarse-timers",
                     "%sThe kernel has no high-resolution timers, so samples fall only on its "
                     "ticks, every %g ms. Work that a timer starts begins just after a tick: it "
                     "is " FUNCTION_UNSAMPLED
                     " if it ends before the next, and its shares cannot be "
                     "trusted if not. Boot without highres=off, or build the kernel with "
                     "CONFIG_HIGH_RES_TIMERS.",
                     where, target->tick_ns / 1e6);
    if (target->lost_on_link)
        findings_add(findings, "lost-on-link",
                     "%s%" PRIu64 " samples were lost because the link could not keep up. Raise "
                     "-knob sampling-interval.",
                     where, target->lost_on_link);
    if (target->thinned)
        findings_add(findings, "rate-lowered",
                     "%sThe link was too slow for the rate, so the agent left out %" PRIu64 " "
                     "samples and gave their weight to the others. Times are right, but rougher. "
                     "For an even rate, raise -knob sampling-interval.",
                     where, target->thinned);
    if (target->lost_metadata)
        findings_add(findings, "lost-metadata",
                     "%s%" PRIu64 " records of threads and mappings were lost, so some samples may "
                     "lack names.",
                     where, target->lost_metadata);
    if (target->throttled)
        findings_add(findings, "throttled",
                     "%sThe kernel suspended sampling %" PRIu64 " times, which makes the figures "
                     "rougher. Raise the interval or the event's :sa=, or "
                     "kernel.perf_event_max_sample_rate.",
                     where, target->throttled);
}

static void find_in_target(const Pb__Target *target, const char *where, GPtrArray *findings)
{
    if (target->probe_drops)
        findings_add(findings, "probe-drops",
                     "The probe could not record %" PRIu64
                     " events, because the agent stalled. Counts are too low.",
                     target->probe_drops);
    if (target->exit_code && !target->stopped)
        findings_add(findings, "application-failed", "%sThe application %s %u.", where,
                     target->killed ? "was ended by signal" : "exited with status",
                     target->exit_code - (target->killed ? 128 : 0));
    if (target->n_survivors) {
        g_autoptr(GString) names = g_string_new("");
        for (size_t i = 0; i < target->n_survivors; i++)
            g_string_append_printf(names, "%s%s", i ? ", " : "", target->survivors[i]);
        findings_add(findings, "survivors",
                     target->stopped ? "%sThese were left running: %s."
                                     : "%sSampling ended with the application, but these children "
                                       "still ran: %s. -wait-for=all samples them to their end.",
                     where, names->str);
    }
    for (size_t i = 0; i < target->n_notes; i++)
        findings_add(findings, "sampler", "%s%s", where, target->notes[i]);
    if (profile_is_polled(target) && !target->memory)
        findings_add(findings, "user-mode-only",
                     "%sThe ptrace sampler ran, every %g ms. Kernel time is not broken down: it is "
                     "charged to the function that made the call.",
                     where, target->interval_ns / 1e6);
    else if (*target->sampler && profile_samples_cpu(target) && !target->kernel_sampled &&
             !profile_is_imported(target))
        findings_add(findings, "user-mode-only",
                     "%sOnly user code was sampled. Kernel time is not broken down, and shows "
                     "as " FUNCTION_UNSAMPLED
                     ". Rerun with -sudo, or set kernel.perf_event_paranoid to 1.",
                     where);
}

static const struct profile_frame *real_frame(const struct profile *profile, uint32_t stack)
{
    const struct profile_location *location =
        profile_location(profile, profile_stack(profile, stack)->location);
    return profile_frame(profile, location->first_frame + location->frame_count - 1);
}

// The one from which most callers had to be guessed.
static const struct profile_module *find_module_without_tables(const struct profile *profile)
{
    g_autofree uint32_t *counts = g_new0(uint32_t, profile->modules->len + 1);
    g_autofree struct own_code *own = findings_own_code(profile);
    uint32_t most = 0;
    for (uint32_t stack = 1; stack < profile->stacks->len; stack++) {
        uint32_t caller = profile_stack(profile, stack)->caller;
        uint32_t module = real_frame(profile, stack)->module;
        if (caller && real_frame(profile, caller)->guessed && own->has_module[module] &&
            ++counts[module] > counts[most])
            most = module;
    }
    return counts[most] ? profile_module(profile, most) : NULL;
}

static void find_in_samples(const struct profile *profile, const Pb__Target *target,
                            const char *where, GPtrArray *findings)
{
    const struct profile_module *module = target->guessed_stacks > 0.05 * target->samples
                                              ? find_module_without_tables(profile)
                                              : NULL;
    // Of a binary that is missing, nobody knows whether it has any.
    if (module && (*module->name == '[' || module->symbols != PB__MODULE__SYMBOLS__MISSING))
        findings_add(
            findings, "guessed-frames",
            "%s%.0f%% of the stacks have callers that were guessed, mostly from code in %s "
            "that has no unwind tables. Own times are not affected.%s",
            where, 100.0 * target->guessed_stacks / target->samples, module->name,
            *module->name == '[' || module->symbols == PB__MODULE__SYMBOLS__DEBUG ? ""
            : module->is_system
                ? " Its debug package may have the tables: give that with -search-dir."
                : " To get reliable callers, build it with -fasynchronous-unwind-tables.");
    find_losses(target, where, findings);
    if (target->stack_bytes && target->whole_stacks < 0.98 * target->samples &&
        (target->samples >= FEW_SAMPLES ||
         target->samples - target->whole_stacks >= FEW_SAMPLES / 5))
        findings_add(findings, "truncated-stacks",
                     "%s%.1f%% of the stacks stop short of their root, at " FUNCTION_TRUNCATED
                     ". Their own time is right, but their callers' totals are too low. The usual "
                     "causes are a missing binary, code without unwind tables, a stack deeper "
                     "than %u KiB, a page in it that the thread itself has never used, over 512 "
                     "frames of Python, and Go's "
                     "readings of the clock and brief calls into C.",
                     where, 100 - 100.0 * target->whole_stacks / target->samples,
                     (target->stack_bytes + 1023) / 1024);
}

static void find_unsampled(const struct query *query, uint64_t total_ns, GPtrArray *findings)
{
    uint64_t samples = 0, lost = 0;
    bool sees_kernel = true, is_coarse = false, is_polled = false;
    for (size_t i = 0; i < query->profile->targets->len; i++) {
        const Pb__Target *target = profile_target(query->profile, i)->facts;
        samples += target->samples;
        lost += target->lost_in_ring + target->lost_on_link + target->throttled;
        is_coarse |= target->tick_ns;
        is_polled |= profile_is_polled(target);
        sees_kernel &= target->kernel_sampled || !target->start_ns;
    }
    uint64_t unsampled_ns = findings_cpu_ns_where(query, "function", FUNCTION_UNSAMPLED);
    // The CPU time of a program that mostly waits is beside the point. So are functions, where the
    // question is only where to look.
    const char *analysis = profile_target(query->profile, 0)->facts->analysis;
    if ((query->profile->lead && total_ns < 1e8) || g_str_equal(analysis, "system-overview") ||
        g_str_equal(analysis, "performance-snapshot"))
        return;
    if (samples < FEW_SAMPLES && unsampled_ns < 1e8)
        findings_add(findings, "few-samples",
                     "With %" PRIu64
                     " sample%s in the whole run the shares are rough. Run for longer, or lower "
                     "-knob sampling-interval.",
                     samples, samples == 1 ? "" : "s");
    else if (unsampled_ns > 0.05 * total_ns && is_polled)
        findings_add(findings, "unsampled",
                     "%.0f%% of the CPU time is " FUNCTION_UNSAMPLED ": the kernel counted it, but "
                     "no sample stands for it. The ptrace sampler takes a moment to stop a thread, "
                     "so it misses the start of each thread and of each burst of work, and the "
                     "functions there are too low. It cannot stop setuid programs, or a real-time "
                     "thread on its own CPU. Rerun with -sudo.",
                     100.0 * unsampled_ns / total_ns);
    else if (unsampled_ns > 0.05 * total_ns)
        findings_add(findings, "unsampled",
                     "%.0f%% of the CPU time is " FUNCTION_UNSAMPLED ": the kernel counted it, but "
                     "no sample stands for it. It is the time of %s%s%sthe first microseconds "
                     "after each wake-up or switch between threads, of threads too brief to "
                     "sample, of setuid programs, or of clock ticks that a virtual machine "
                     "missed.%s",
                     100.0 * unsampled_ns / total_ns,
                     is_coarse ? "work between the kernel's ticks, or of " : "",
                     lost ? "lost samples, or of " : "", sees_kernel ? "" : "the kernel, or of ",
                     sees_kernel ? "" : " With -sudo, sonde sees the kernel and brief threads.");
}

static void find_nameless(const struct query *query, GPtrArray *findings)
{
    const struct dimension *by = DIMENSION_FUNCTION;
    g_autoptr(GPtrArray) functions = query_groups(query, &by, 1);
    const struct profile *profile = query->profile;
    uint32_t metric = query_lead(query);
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, true);
    uint64_t nameless = 0, total = 0;
    for (size_t i = 0; i < functions->len; i++) {
        const struct group *group = functions->pdata[i];
        const struct profile_frame *frame = profile_frame(profile, group->point.frame);
        const char *module = profile_module(profile, frame->module)->name;
        total += group->weights[metric];
        if (profile_module(profile, frame->module)->symbols != PB__MODULE__SYMBOLS__DYNAMIC ||
            g_str_has_prefix(module, PROBE_PREFIX) ||
            !g_str_has_prefix(profile_function(profile, frame->function)->name, FUNCTION_NAMELESS))
            continue;
        nameless += group->weights[metric];
        if (group->weights[metric] && names->len < MAX_NAMES &&
            !g_ptr_array_find(names, module, NULL))
            g_ptr_array_add(names, (char *)module);
    }
    if (nameless <= 0.02 * total)
        return;
    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);
    findings_add(findings, "no-symbols",
                 "%.0f%% of the %s is in functions without names, in %s. Give the unstripped "
                 "binaries or their debug files with: sonde finalize -search-dir DIR",
                 100.0 * nameless / total, query_lead_metric(query)->name, list);
}

// One finding for each reason.
static void find_unavailable(const struct profile *profile, GPtrArray *findings)
{
    g_autoptr(GHashTable) reasons = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < profile->metrics->len; i++) {
        const char *reason = profile_metric(profile, i)->unavailable;
        if (!reason || !g_hash_table_add(reasons, (char *)reason))
            continue;
        g_autoptr(GString) names = g_string_new("");
        size_t count = 0;
        for (size_t j = i; j < profile->metrics->len; j++) {
            const struct metric *metric = profile_metric(profile, j);
            if (!g_strcmp0(metric->unavailable, reason) && metric->is_minor &&
                !metric_is_counter(metric))
                g_string_append_printf(names, "%s%s", count++ ? ", " : "", metric->name);
        }
        if (count)
            findings_add(findings, "unavailable", "%s %s unknown: %s.", names->str,
                         count > 1 ? "are" : "is", reason);
    }
}

static void find_missing(const struct profile *profile, GPtrArray *findings)
{
    g_autofree struct own_code *own = findings_own_code(profile);
    for (size_t i = 0, count = 0; i < profile->modules->len && count < MAX_NAMES; i++) {
        const struct profile_module *module = profile_module(profile, i);
        bool is_missing = module->symbols == PB__MODULE__SYMBOLS__MISSING;
        if (!(is_missing || *module->problem) || !own->has_module[i])
            continue;
        if (is_missing)
            findings_add(findings, "no-binary", "Code in %s has neither names nor callers: %s",
                         module->name, module->problem);
        else
            findings_add(findings, "partial-binary",
                         "Only parts of %s were fetched, over a slow link. %s Give the whole file "
                         "with: sonde finalize -search-dir DIR",
                         module->name, module->problem);
        count++;
    }
}

static char *name_if_several(const struct profile *profile, const struct profile_target *target)
{
    const char *rank = target->facts->rank;
    if (profile_has_window(target))
        return triggers_name_window(profile, target);
    return profile->targets->len > 1
               ? g_strdup_printf("%s%s%s: ", target->name, *rank ? " rank " : "", rank)
               : g_strdup("");
}

void quality_find_faults(const struct profile *profile, GPtrArray *findings)
{
    for (size_t i = 0; i < profile->targets->len; i++) {
        const char *fault = profile_target(profile, i)->facts->fault;
        g_autofree char *where = name_if_several(profile, profile_target(profile, i));
        if (*fault)
            findings_add(findings, "incomplete", "%sThis result is incomplete: %s%s", where, fault,
                         g_str_has_suffix(fault, ".") ? "" : ".");
    }
}

static void find_mixed_sources(const struct profile *profile, GPtrArray *findings)
{
    const Pb__Target *first = profile_target(profile, 0)->facts;
    bool differs = false;
    for (size_t i = 1; i < profile->targets->len; i++) {
        const Pb__Target *other = profile_target(profile, i)->facts;
        differs |= first->start_ns && other->start_ns &&
                   (!other->threading != !first->threading || !other->memory != !first->memory ||
                    !other->gpu != !first->gpu);
    }
    if (differs)
        findings_add(findings, "mixed-sources",
                     "These collections recorded different things, so some totals cover only some "
                     "of them. Collect them in the same way, or report on each alone.");
}

// Each thing is said once for all the selected windows.
static void find_in_window(const struct query *query, const struct profile_target *window,
                           GPtrArray *findings)
{
    if (!query_overlaps(query, window))
        return;
    Pb__Target sum = triggers_sum_windows(query, window->machine);
    find_in_target(window->facts, "", findings);
    find_in_samples(query->profile, &sum, "", findings);
}

void quality_find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *target = profile_target(profile, i);
        const char *rank = target->facts->rank;
        g_autofree char *where = name_if_several(profile, target);
        if (profile_has_window(target)) {
            find_in_window(query, target, findings);
            continue;
        }
        size_t first_finding = findings->len;
        find_in_target(target->facts, where, findings);
        find_in_samples(profile, target->facts, where, findings);
        // Ranks on one host share its clock.
        const Pb__Target *first = profile_target(profile, 0)->facts;
        if (target->facts->host_ns != first->host_ns && (!*rank || target->machine))
            findings_add(findings, "wall-clock",
                         "This merges separate collections, which are aligned by their hosts' wall "
                         "clocks only.");
        findings_mark_whole_run(findings, first_finding);
    }
    find_mixed_sources(profile, findings);
    find_missing(profile, findings);
    if (profile_target(profile, 0)->facts->threading ||
        profile_find_metric(profile, METRIC_INTERRUPT_COUNT) >= 0)
        find_unavailable(profile, findings);
    find_nameless(query, findings);
    int metric = profile_find_metric(profile, METRIC_CPU_TIME);
    if (metric < 0)
        return;
    uint64_t total_ns = query_total(query, metric);
    // An import has a note of its own about that.
    if (!profile_is_imported(profile_target(profile, 0)->facts) &&
        findings_cpu_ns_where(query, "function", "[vmlinux]") > 0.02 * total_ns)
        findings_add(findings, "no-kernel-symbols",
                     "Kernel functions have no names, because the target did not give them. They "
                     "take root or kernel.kptr_restrict=0, and a kernel with CONFIG_KALLSYMS.");
    // Its remedy has been taken: each CPU has a clock. What is left is the cost of switching.
    const Pb__Latency *latency = profile_target(profile, 0)->facts->latency;
    if (!latency || !latency->sees_bystanders)
        find_unsampled(query, total_ns, findings);
}
