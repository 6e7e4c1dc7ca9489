// Who allocates memory, and who holds it.
#include <inttypes.h>

#include "host/analysis/analysis.h"
#include "host/analysis/runtimes.h"
#include "host/base/text.h"
#include "proto/format.h"
#include "proto/trace_kind.h"

enum {
    MAX_EXACT_BYTES = 1 << 30,
    NOTABLE_BYTES = 1 << 20,
    UNEXPLAINED_BYTES = 32 << 20,
    UNEXPLAINED_GROWTH_BYTES = 4 << 20,
    NOTABLE_ALLOCATIONS = 1000000,
};

static bool set_exact_bytes(Pb__Start *start, const char *value)
{
    guint64 bytes = 0;
    bool valid = g_ascii_string_to_unsigned(value, 10, 0, MAX_EXACT_BYTES, &bytes, NULL);
    start->exact_bytes = MAX(bytes, 1);
    return valid;
}

static const struct knob knob_threshold = {
    "mem-object-size-min-thres", "bytes from 0 to 1073741824", "1048576",
    "Every block of at least this size has its stack recorded, and smaller ones are sampled. 1 "
    "records every one.",
    set_exact_bytes};

// Returns the name of the user's function that is heaviest in a metric, or NULL.
static const char *heaviest(const struct query *query, const char *metric, uint64_t *weight)
{
    const struct profile *profile = query->profile;
    struct query ranked = *query;
    ranked.metric = profile_find_metric(profile, metric) + 1;
    ranked.stack_mode = STACK_USER_ONLY;
    ranked.hides_unsampled = true;
    const struct dimension *by = DIMENSION_FUNCTION;
    g_autoptr(GPtrArray) groups = query_groups(&ranked, &by, 1);
    if (!groups->len || !ranked.metric || !query_is_measured(profile, metric))
        return NULL;
    const struct group *top = groups->pdata[0];
    *weight = top->weights[ranked.metric - 1];
    return profile_function(profile, profile_frame(profile, top->point.frame)->function)->name;
}

static char *join(char **names, size_t count)
{
    GString *list = g_string_new("");
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", names[i]);
    return g_string_free(list, false);
}

static void find_uprobes(const Pb__Memory *facts, GPtrArray *findings)
{
    static const char *const reasons[] = {
        [UPROBES_TOO_SLOW] = "it allocates so often that they slowed it too much",
        [UPROBES_LOST_RECORDS] = "it allocates faster than the agent could read",
        [UPROBES_TOO_MANY_BLOCKS] = "it holds more blocks than the agent has memory for",
    };
    if (facts->uprobe_end)
        findings_add(
            findings, "uprobes-removed",
            "sonde took its probes out of the process after %.2f s, because %s. Allocations "
            "are those of that time alone, and what stayed live is unknown. Launching it with "
            "sonde costs far less.",
            facts->uprobe_end_ns / 1e9, reasons[MIN(facts->uprobe_end, UPROBES_TOO_MANY_BLOCKS)]);
    findings_add(
        findings, "uprobes",
        "Only blocks that were allocated after the attach are counted. Following them cost the "
        "process about %.2f s of CPU time, and at worst %.0f%% of a thread's time.",
        facts->uprobe_ns / 1e9, facts->uprobe_permille / 10.0);
    if (facts->drops)
        findings_add(findings, "probe-drops",
                     "%" PRIu64
                     " allocations are missing, because the allocator returned by a way that "
                     "sonde had not found.",
                     facts->drops);
    g_autofree char *growth = text_of_bytes(facts->rss_growth_bytes),
                    *heap = text_of_bytes(facts->peak_heap_bytes);
    if (!facts->uprobe_end &&
        facts->rss_growth_bytes > 3 * facts->peak_heap_bytes + UNEXPLAINED_GROWTH_BYTES)
        findings_add(findings, "beyond-heap",
                     "The resident size grew by %s, but the blocks that sonde saw explain only %s. "
                     "The rest may be mappings, older blocks that were first used now, or the "
                     "work of an allocator that is built into the program. If that is stripped, "
                     "collect again with its symbols in -search-dir. -metric page-faults shows "
                     "who touched the memory.",
                     growth, heap);
}

static void find_gaps(const Pb__Memory *facts, GPtrArray *findings)
{
    static const char *const reasons[HEAP_GAP_COUNT] = {
        [HEAP_GAP_NOT_ROOT] = "that takes root. Rerun with -sudo, or launch the program with sonde",
        [HEAP_GAP_KERNEL] =
            "the kernel lacks CONFIG_UPROBE_EVENTS, or its tracefs is out of reach. "
            "Launch the program with sonde instead",
        [HEAP_GAP_ARCH] =
            "that works only for x86-64 and arm64. Launch the program with sonde instead",
        [HEAP_GAP_NO_SYMBOLS] =
            "it is static and stripped, so sonde could not find its malloc. Collect again, with "
            "its unstripped build in -search-dir. Giving that to sonde finalize only names the "
            "page faults",
        [HEAP_GAP_UNKNOWN_ALLOCATOR] = "it has no malloc and free by a name that sonde knows",
        [HEAP_GAP_UNREADABLE] =
            "sonde could not read it. Collect again, with a copy in -search-dir",
        [HEAP_GAP_TOO_LARGE] = "its allocator would need too many probes",
        [HEAP_GAP_OTHER_CODE] =
            "the host's copy has the same build ID but other contents, as after patchelf. Collect "
            "again, with the target's own file first in -search-dir",
        [HEAP_GAP_REFUSED] = "the kernel refused the probes, as any before Linux 5.4 does. Launch "
                             "the program with sonde instead",
    };
    const char *id = facts->has_uprobes ? "unfollowed-allocator" : "no-probe";
    const char *effect = facts->has_uprobes
                             ? "The heap's figures lack whatever it allocates."
                             : "Only the resident size and the stacks of page faults are shown.";
    for (size_t i = 0; i < facts->n_gaps; i++) {
        const Pb__Memory__Gap *gap = facts->gaps[i];
        if (gap->reason && gap->reason < HEAP_GAP_COUNT)
            findings_add(findings, id, "Allocations could not be followed in %s: %s. %s",
                         *gap->path ? gap->path : "the running process", reasons[gap->reason],
                         effect);
    }
    if (!facts->has_uprobes && !facts->n_gaps)
        findings_add(findings, id,
                     "Allocations are followed in a running process only if it is named with "
                     "-target-pid or -target-process and sampled through perf events, without "
                     "-detach or -trigger. %s",
                     effect);
}

static void find_blind_spots(const Pb__Target *target, GPtrArray *findings)
{
    const Pb__Memory *facts = target->memory;
    g_autofree char *unprobed = join(facts->unprobed, facts->n_unprobed),
                    *bypassing = join(facts->bypassing, facts->n_bypassing);
    if (facts->has_uprobes)
        find_uprobes(facts, findings);
    if (facts->has_uprobes || !target->launched)
        find_gaps(facts, findings);
    else if (*unprobed)
        findings_add(findings, "no-probe",
                     "The probe could not follow %s, so only its resident size and the "
                     "stacks of its page faults are shown. A program must be linked dynamically, "
                     "not be setuid, keep LD_PRELOAD and SONDE_PROBE in its environment, stay in "
                     "sonde's network namespace, and start with two descriptors to spare and no "
                     "seccomp filter of its own.",
                     unprobed);
    if (*bypassing)
        findings_add(findings, "own-allocator",
                     "%s has a malloc of its own, so only the memory that it maps is counted. Link "
                     "the allocator as a shared library to see each block.",
                     bypassing);
    if (facts->drops && !facts->has_uprobes)
        findings_add(findings, "probe-drops",
                     "The probe could not record %" PRIu64
                     " events, because the agent stalled, a process had more than 4,096 threads, "
                     "or memory ran out, which the probe cannot map under a seccomp filter. "
                     "Totals may be too low, and figures by function wrong.",
                     facts->drops);
    g_autofree char *resident = text_of_bytes(facts->peak_rss_bytes),
                    *heap = text_of_bytes(facts->peak_heap_bytes);
    if (target->launched && !*unprobed &&
        facts->peak_rss_bytes > 3 * facts->peak_heap_bytes + UNEXPLAINED_BYTES)
        findings_add(findings, "beyond-heap",
                     "The resident size reached %s, but the heap only %s. Mapped files, stacks, "
                     "and memory from mprotect, sbrk or direct system calls are not counted as "
                     "allocations. -metric page-faults shows who touched it.",
                     resident, heap);
    if (profile_is_polled(target))
        findings_add(findings, "estimated-faults",
                     "Without perf events, page faults are counted exactly but charged to wherever "
                     "their thread is next seen running.");
}

static void find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    g_autofree char *command = profile_report_command(profile, "callstacks");
    uint64_t weight = 0;
    const char *name = heaviest(query, METRIC_LIVE_AT_EXIT, &weight);
    g_autofree char *size = text_of_bytes(weight);
    if (name && weight >= NOTABLE_BYTES)
        findings_add(findings, "live-at-exit",
                     "%s that %s allocated was %s. If that grows with the length of the "
                     "run, it is a leak. To see the stacks, run: %s -metric live-at-exit",
                     size, name,
                     profile_has_window(profile_target(profile, 0)) ? "not freed within its window"
                                                                    : "never freed",
                     command);
    name = heaviest(query, METRIC_ALLOCATIONS, &weight);
    if (name && weight >= NOTABLE_ALLOCATIONS)
        findings_add(findings, "churn",
                     "%s allocates %.1f million times. Reusing its blocks could save time. To see "
                     "the stacks, run: %s -metric allocations",
                     name, weight / 1e6, command);
    size_t first = findings->len;
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->facts->memory)
            find_blind_spots(profile_target(profile, i)->facts, findings);
    findings_mark_whole_run(findings, first);
}

const struct analysis analysis_memory = {
    .name = "memory-consumption",
    .abbreviation = "mc",
    .description = "Finds who allocates memory, and who holds it at the peak and at exit",
    .source = "heap",
    .knobs = (const struct knob *const[]){&knob_threshold, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_sampler,
                                          &knob_enable_user_tasks, &knob_runtimes, NULL},
    .find = find,
};
