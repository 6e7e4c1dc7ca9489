// Which cycles of a loop were late, and why.
#include <inttypes.h>

#include "host/analysis/analysis.h"
#include "host/analysis/late_cycle_text.h"
#include "host/analysis/runtimes.h"
#include "host/query/select/triggers.h"

enum {
    MAX_LOOPS = 4,
    MAX_GROUPS = 5, // of one loop's causes
};

// Late cycles with the same cause, thread and function.
struct group_of_like {
    const struct late_cycle *worst;
    size_t count;
};

// As in "5,998".
static char *spell_count(size_t count)
{
    GString *text = g_string_new("");
    g_string_printf(text, "%zu", count);
    for (gssize at = text->len - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, false);
}

static bool are_alike(const struct profile *profile, const struct blame *a, const struct blame *b)
{
    return a->cause == b->cause && a->name == b->name &&
           (a->thread == b->thread || (a->thread != NO_THREAD && b->thread != NO_THREAD &&
                                       profile_thread(profile, a->thread)->name ==
                                           profile_thread(profile, b->thread)->name)) &&
           (a->frame == b->frame || (a->frame != NO_FRAME && b->frame != NO_FRAME &&
                                     profile_frame(profile, a->frame)->function ==
                                         profile_frame(profile, b->frame)->function));
}

static void tell_causes(const struct query *query, const struct loop *loop, const GPtrArray *late,
                        GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    struct group_of_like groups[MAX_GROUPS] = {0};
    size_t others = 0;
    for (size_t i = 0; i < late->len; i++) {
        const struct late_cycle *cycle = late->pdata[i];
        if (cycle->loop != loop)
            continue;
        struct group_of_like *group = groups;
        while (group < groups + MAX_GROUPS && group->worst &&
               !are_alike(profile, &group->worst->why.blame, &cycle->why.blame))
            group++;
        if (group == groups + MAX_GROUPS)
            others++;
        else
            *group = (struct group_of_like){group->worst ?: cycle, group->count + 1};
    }
    for (const struct group_of_like *group = groups; group < groups + MAX_GROUPS && group->worst;
         group++) {
        g_autofree char *story = late_cycle_explain(profile, group->worst),
                        *remedy = late_cycle_remedy(query, group->worst),
                        *count = spell_count(group->count - 1);
        g_autofree char *more = g_strdup_printf(" %s more %s late for the same reason.", count,
                                                group->count > 2 ? "were" : "was");
        findings_add(findings, cause_name(group->worst->why.blame.cause), "%s%s%s%s", story,
                     group->count > 1 ? more : "", remedy ? " " : "", remedy ?: "");
    }
    g_autofree char *command = latency_report_command(query, "late-cycles"),
                    *count = spell_count(others);
    if (others)
        findings_add(findings, "more-late-cycles",
                     "%s more had other causes, or the same in other threads or functions. To list "
                     "all, run: %s",
                     count, command);
}

static void tell_loop(const struct query *query, const GPtrArray *loops, const struct loop *loop,
                      GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    const struct profile_thread *thread = profile_thread(profile, loop->thread);
    const struct profile_target *target = profile_target_of(profile, loop->thread);
    g_autofree char *where = triggers_name_window(profile, target);
    bool is_unique = *thread->name;
    for (size_t i = 0; i < loops->len; i++)
        is_unique &=
            loops->pdata[i] == loop ||
            (profile_has_window(target) &&
             profile_target_of(profile, ((struct loop *)loops->pdata[i])->thread) != target) ||
            profile_thread(profile, ((struct loop *)loops->pdata[i])->thread)->name != thread->name;
    owned(loop_figures) figures = loop_figures_new(query, loop);
    g_autofree char *name = is_unique ? g_strdup(thread->name)
                                      : g_strdup_printf("%s (TID: %u)", thread->name, thread->tid),
                    *period = late_cycle_spell_time(loop->period_ns),
                    *limit = late_cycle_spell_time(loop->limit_ns),
                    *late =
                        figures->late_cycles ? spell_count(figures->late_cycles) : g_strdup("None"),
                    *cycles = spell_count(figures->cycles);
    g_autofree char *others =
        g_strdup_printf(" %zu that held up another thread's late cycle %s told there.",
                        figures->on_other_paths, figures->on_other_paths > 1 ? "are" : "is");
    findings_add(
        findings, "cycles", "%s%s %s%s. %s of %s cycles %s late%s%s.%s", where, name,
        loop->period_ns ? "runs every " : "cycles with no steady period",
        loop->period_ns ? period : "", late, cycles, figures->late_cycles > 1 ? "were" : "was",
        loop->limit_ns == loop->period_ns ? "" : ", that is, longer than ",
        loop->limit_ns == loop->period_ns ? "" : limit, figures->on_other_paths ? others : "");
}

static void tell_sonde(const GPtrArray *late, GPtrArray *findings)
{
    size_t count = 0;
    int64_t most_ns = 0;
    for (size_t i = 0; i < late->len; i++) {
        int64_t own_ns = ((struct late_cycle *)late->pdata[i])->why.sonde_ns;
        count += own_ns > cycle_ns(late_cycle_times(late->pdata[i])) / 100;
        most_ns = MAX(most_ns, own_ns);
    }
    g_autofree char *most = late_cycle_spell_time(most_ns);
    if (count)
        findings_add(findings, "sonde-on-path",
                     "sonde itself was on the critical path of %zu of the late cycles, for at most "
                     "%s. To rule it out, keep it on another CPU with -agent-cpu.",
                     count, most);
}

static void tell_limits(const Pb__Target *target, GPtrArray *findings)
{
    const Pb__Latency *facts = target->latency;
    bool sees_wakers = target->threading->sees_wakers;
    const char *losses[6], **next = losses;
    if (!facts->sees_timers)
        *next++ = sees_wakers ? "a timer's cycle begins at its wake-up, so late timers are missed"
                              : "wake-up latency is unknown, and a late timer cannot be told from "
                                "a late start";
    if (!sees_wakers)
        *next++ = "waits are not followed to the threads that end them, so I/O counts as waiting";
    if (!sees_wakers || !facts->sees_priorities)
        *next++ = "priority inversion counts as a lock or as waiting";
    if (!facts->sees_interrupts)
        *next++ = target->kernel_sampled ? "interrupts count as the code that they interrupt"
                                         : "interrupts and page faults count as own work";
    if (!facts->sees_bystanders)
        *next++ = "other processes have no names, and throttling counts as preemption";
    *next = NULL;
    g_autofree char *list = g_strjoinv("; ", (char **)losses);
    if (*list)
        findings_add(
            findings, "fewer-causes", "%s, some causes cannot be told apart: %s. %s",
            facts->sees_bystanders ? "Without the kernel's tracepoints" : "Without root", list,
            facts->sees_bystanders ? "sonde doctor says what is missing." : "Rerun with -sudo.");
    if (facts->sees_bystanders && !facts->sees_idling)
        findings_add(findings, "contained",
                     "sonde ran in a container, so processes outside it have no names, and cannot "
                     "be told from an idle CPU. To name them, run it outside.");
    if (facts->lost_events || target->threading->lost_switches)
        findings_add(
            findings, "lost-switches",
            "Up to %" PRIu64 " records of switches, timers and interrupts were lost, so "
            "some cycles may be missing. Keep the agent on a less busy CPU with -agent-cpu.",
            facts->lost_events + target->threading->lost_switches);
}

static void find(const struct query *query, GPtrArray *findings)
{
    const struct profile *profile = query->profile;
    g_autoptr(GPtrArray) loops = latency_select_loops(query), late = latency_select_late(query);
    if (!latency_of(query)->loops->len)
        findings_add(
            findings, "no-cycles",
            "There is no periodic thread: none came back to the same wait again and again. "
            "The longest scheduling delays are listed below.");
    for (size_t i = 0; i < MIN(loops->len, MAX_LOOPS); i++) {
        tell_loop(query, loops, loops->pdata[i], findings);
        tell_causes(query, loops->pdata[i], late, findings);
    }
    g_autofree char *command = latency_report_command(query, "latency");
    if (loops->len > MAX_LOOPS && profile_has_window(profile_target(profile, 0)))
        findings_add(findings, "more-loops", "To list each window's loops, run: %s", command);
    else if (loops->len > MAX_LOOPS)
        findings_add(findings, "more-loops", "%u threads cycle in all. To list them, run: %s",
                     loops->len, command);
    tell_sonde(late, findings);
    size_t first = findings->len;
    for (size_t i = 0; i < profile->targets->len; i++) {
        const Pb__Target *target = profile_target(profile, i)->facts;
        if (target->latency && target->threading &&
            (!target->recorder || query_overlaps(query, profile_target(profile, i))))
            tell_limits(target, findings);
    }
    findings_mark_whole_run(findings, first);
}

const struct analysis analysis_latency = {
    .name = "latency",
    .abbreviation = "lat",
    .older_names = {"anomaly-detection"},
    .description = "Finds a loop's late cycles, and says why each was late",
    .source = "latency",
    .knobs = (const struct knob *const[]){&knob_sampling_interval, &knob_enable_stack_collection,
                                          &knob_stack_size, &knob_stack_data, &knob_sampling_mode,
                                          &knob_enable_user_tasks, &knob_runtimes,
                                          &knob_tracepoints, NULL},
    .find = find,
};
