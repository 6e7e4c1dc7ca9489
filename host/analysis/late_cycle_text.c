#include "host/analysis/late_cycle_text.h"

#include "host/query/latency/regular_wait.h"
#include "host/result/thread_states.h"

// The parts of which the sentences are made. Those that may be missing are then empty.
struct words {
    char *thread;  // that is blamed, with its priority
    char *place;   // " in FUNCTION (FILE:LINE)"
    char *time;    // the excess
    char *cpu;     // "CPU 0", or "its CPU"
    char *waited;  // "It waited for table_lock, held by keeper"
    char *delayed; // the thread on the path, if it is not the first waker
    char *subject; // "It", or `waited` and then ", which", for the thread on the path
};

char *late_cycle_spell_time(int64_t time_ns)
{
    return time_ns < 999500        ? g_strdup_printf("%.0f us", time_ns / 1e3)
           : time_ns < 10000000000 ? g_strdup_printf("%.1f ms", time_ns / 1e6)
                                   : g_strdup_printf("%.1f s", time_ns / 1e9);
}

static char *name_thread(const struct profile *profile, uint32_t thread, uint32_t own)
{
    if (thread == NO_THREAD)
        return g_strdup("another process");
    const struct profile_thread *row = profile_thread(profile, thread);
    const struct profile_process *process = profile_process_of(profile, thread);
    bool is_clear = *row->name && row->name != profile_thread(profile, own)->name;
    bool needs_process =
        row->process != profile_thread(profile, own)->process && process->name != row->name;
    g_autofree char *name =
        is_clear ? g_strdup(row->name)
                 : g_strdup_printf("%s (TID: %u)", *row->name ? row->name : "thread", row->tid);
    return g_strconcat(process->is_sonde ? "sonde's own " : "", name,
                       needs_process && *process->name ? " of process " : NULL, process->name,
                       NULL);
}

static char *spell_priority(uint8_t priority)
{
    return !priority || priority == PRIORITY_NICE_0 ? g_strdup("")
           : priority == PRIORITY_DEADLINE          ? g_strdup(" (SCHED_DEADLINE)")
           : priority < PRIORITY_FIRST_FAIR
               ? g_strdup_printf(" (priority %d)", PRIORITY_FIRST_FAIR - 1 - priority)
               : g_strdup_printf(" (nice %d)", priority - PRIORITY_NICE_0);
}

static char *spell_place(const struct profile *profile, uint32_t index)
{
    if (index == NO_FRAME)
        return g_strdup("");
    const struct profile_frame *frame = profile_frame(profile, index);
    const char *name = profile_function(profile, frame->function)->name;
    g_autofree char *file = g_path_get_basename(profile->source_files->pdata[frame->source_file]);
    return frame->line && frame->source_file
               ? g_strdup_printf(" in %s (%s:%u)", name, file, frame->line)
               : g_strconcat(" in ", name, NULL);
}

static const char *object_name(const struct profile *profile, const struct step *step)
{
    return profile_label(profile, step->first_object ?: step->object)->name;
}

static struct words choose_words(const struct profile *profile, const struct late_cycle *late)
{
    const struct explanation *why = &late->why;
    const struct step *step = &why->step;
    uint32_t own = late->loop->thread;
    g_autofree char *name = name_thread(profile, why->blame.thread, own),
                    *priority =
                        spell_priority(why->blame.thread == step->thread ? step->priority : 0),
                    *waker = name_thread(profile, step->first_waker, own);
    const char *object = object_name(profile, step);
    g_autofree char *place = spell_place(profile, why->blame.frame);
    bool is_part = *place && why->function_ns < why->excess_ns / 5 * 4;
    struct words words = {
        g_strconcat(name, priority, NULL),
        g_strconcat(is_part ? ", most of all" : "", place, NULL),
        late_cycle_spell_time(why->excess_ns),
        step->cpu ? g_strdup_printf("CPU %u", step->cpu - 1) : g_strdup("its CPU"),
        sync_object_is_lock(profile, step->first_object)
            ? g_strdup_printf("It waited for %s, held by %s", object, waker)
            : g_strdup_printf("It waited for %s (%s)", waker, object),
        .delayed = step->depth > 1 ? name_thread(profile, step->delayed, own) : NULL,
    };
    words.subject = !step->depth    ? g_strdup("It")
                    : words.delayed ? g_strdup_printf("%s, and through it for %s, which",
                                                      words.waited, words.delayed)
                                    : g_strconcat(words.waited, ", which", NULL);
    return words;
}

static void free_words(struct words *words)
{
    char *all[] = {words->thread, words->place,   words->time,   words->cpu,
                   words->waited, words->delayed, words->subject};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        g_free(all[i]);
}

static void tell_wait(GString *text, const struct profile *profile, const struct late_cycle *late,
                      const struct words *words)
{
    const struct step *step = &late->why.step;
    enum cause cause = late->why.blame.cause;
    if (!step->depth) {
        // An object that is no variable is named after the place.
        const struct profile_label *object = profile_label(profile, step->object);
        if (sync_object_is(profile, step->object, "Stop"))
            g_string_append_printf(text, "A signal or a debugger stopped it for %s.", words->time);
        else if (sync_object_is(profile, step->object, "Sleep"))
            g_string_append_printf(text, "It slept for %s%s.", words->time, words->place);
        else if (*words->place && strstr(object->name, " in "))
            g_string_append_printf(text, "It waited (%s) for %s%s.", object->detail, words->time,
                                   words->place);
        else
            g_string_append_printf(text, "It waited on %s for %s%s.", object->name, words->time,
                                   words->place);
        return;
    }
    g_string_append(text, words->waited);
    if (words->delayed && cause != CAUSE_LOCK)
        g_string_append_printf(text, ", and through it for %s", words->delayed);
    const char *verb = words->delayed && cause == CAUSE_LOCK ? "itself waited"
                       : step->state == STEP_RUNNING         ? "ran"
                       : step->state == STEP_FAULTING || step->state == STEP_PAGING
                           ? "took page faults"
                       : step->state == STEP_DEVICE                     ? "waited for a device"
                       : step->state != STEP_WAITING                    ? "had no CPU"
                       : sync_object_is(profile, step->object, "Sleep") ? "slept"
                                                                        : "itself waited";
    if (cause == CAUSE_INVERSION)
        g_string_append_printf(text, ", which %s kept off %s for %s%s.", words->thread, words->cpu,
                               words->time, words->place);
    else
        g_string_append_printf(text, ", which %s for %s%s.", verb, words->time, words->place);
}

static void tell_late_timer(GString *text, const struct late_cycle *late, const struct words *words)
{
    const struct blame *blame = &late->why.blame;
    g_string_append_printf(text, "Its timer fired %s late", words->time);
    if (blame->frame != NO_FRAME)
        g_string_append_printf(text, ", while %s had interrupts off on %s%s", words->thread,
                               words->cpu, words->place);
    else if (blame->thread != NO_THREAD)
        g_string_append_printf(text, ", while %s ran on %s", words->thread, words->cpu);
    else if (blame->name && g_str_equal(blame->name, "idle"))
        g_string_append_printf(text, ", while %s was idle", words->cpu);
    else if (blame->name)
        g_string_append_printf(text, ", while %s was in the idle state '%s'", words->cpu,
                               blame->name);
    g_string_append_c(text, '.');
}

static void tell_unknown(GString *text, const struct late_cycle *late, const struct words *words)
{
    const struct step *step = &late->why.step;
    if (step->state == STEP_STOLEN)
        g_string_append_printf(text, "%s took no sample for %s, as when a hypervisor holds it.",
                               words->cpu, words->time);
    else if (step->state == STEP_READY && step->name)
        g_string_append_printf(text, "%s was due to run for %s, while %s was idle.", words->subject,
                               words->time, words->cpu);
    else if (step->state == STEP_READY)
        g_string_append_printf(text, "%s began to run %s after its usual time.", words->subject,
                               words->time);
    else
        g_string_append_printf(text, "Nothing was recorded of it for %s.", words->time);
}

char *late_cycle_explain(const struct profile *profile, const struct late_cycle *late)
{
    static const char *const titles[CAUSES] = {
        "cause unknown", "own work",   "preempted", "a lock",      "priority inversion", "waiting",
        "interrupts",    "late timer", "I/O",       "page faults", "throttled"};
    const struct cycle *cycle = late_cycle_times(late);
    const struct blame *blame = &late->why.blame;
    struct words words = choose_words(profile, late);
    g_autofree char *length = late_cycle_spell_time(cycle_ns(cycle)),
                    *usual = late_cycle_spell_time(late->loop->usual_ns);
    GString *text = g_string_new("");
    g_string_printf(text, "At %.3f s, %s%s (usually %s): %s. ", cycle->begin_ns / 1e9, length,
                    cycle->is_open ? " and never ended" : "", usual, titles[blame->cause]);
    switch (blame->cause) {
    case CAUSE_OWN_WORK:
        g_string_append_printf(
            text, "It ran for %s%s%s.", words.time,
            late->why.excess_ns > cycle_ns(cycle) - late->loop->usual_ns / 2 ? "" : " more",
            words.place);
        break;
    case CAUSE_PREEMPTED:
        g_string_append_printf(text, "%s was ready, but %s had %s for %s%s.", words.subject,
                               words.thread, words.cpu, words.time, words.place);
        break;
    case CAUSE_INTERRUPT:
        g_string_append_printf(text, "%s lost %s to '%s' for %s.", words.subject, words.cpu,
                               blame->name, words.time);
        break;
    case CAUSE_LATE_TIMER:
        tell_late_timer(text, late, &words);
        break;
    case CAUSE_IO:
        g_string_append_printf(text, "It waited %s for a device%s.", words.time, words.place);
        break;
    case CAUSE_PAGE_FAULT:
        g_string_append_printf(text, "It took page faults for %s%s.", words.time, words.place);
        break;
    case CAUSE_THROTTLED:
        g_string_append_printf(text, "%s lost %s to %s.", words.subject, words.time, blame->name);
        break;
    case CAUSE_UNKNOWN:
        tell_unknown(text, late, &words);
        break;
    default:
        tell_wait(text, profile, late, &words);
    }
    g_autofree char *rest = late_cycle_spell_time(late->why.cause_ns - late->why.excess_ns);
    if (late->why.cause_ns > late->why.excess_ns / 4 * 5)
        g_string_append_printf(text, " Others cost it %s more in the same way.", rest);
    free_words(&words);
    return g_string_free(text, false);
}

static char *remedy_preemption(const struct profile *profile, const struct late_cycle *late)
{
    const struct step *step = &late->why.step;
    if (step->thread == NO_THREAD)
        return NULL;
    if (profile_process_of(profile, step->thread)->is_sonde)
        return g_strdup("Keep sonde on another CPU with -agent-cpu.");
    g_autofree char *rival = name_thread(profile, step->thread, late->loop->thread);
    g_autofree char *delayed =
        step->depth ? name_thread(profile, step->delayed, late->loop->thread) : g_strdup("it");
    if (!step->priority || !step->first_priority)
        return g_strdup_printf("Keep %s and %s on different CPUs.", delayed, rival);
    if (step->priority > step->first_priority && step->first_priority < PRIORITY_FIRST_FAIR)
        return g_strdup(
            "That has a lower priority, so it either had inherited a higher one, or was "
            "in kernel code that only a PREEMPT_RT kernel can preempt.");
    return g_strdup_printf("Give %s a real-time priority%s%s, or keep the two on different CPUs.",
                           delayed, step->priority < PRIORITY_FIRST_FAIR ? " above that of " : "",
                           step->priority < PRIORITY_FIRST_FAIR ? rival : "");
}

static char *remedy_throttling(const struct step *step)
{
    if (step->state == STEP_SLOWED)
        return g_strdup("Cool the board, or choose the performance governor.");
    uint8_t priority = step->depth ? step->priority : step->first_priority;
    return g_strdup(priority && priority < PRIORITY_FIRST_FAIR
                        ? "Real-time threads left that CPU too little time. Shorten their bursts, "
                          "or see kernel.sched_rt_runtime_us."
                        : "Raise the cgroup's cpu.max, or its cpu.cfs_quota_us.");
}

char *late_cycle_remedy(const struct query *query, const struct late_cycle *late)
{
    const struct profile *profile = query->profile;
    const struct step *step = &late->why.step;
    const struct blame *blame = &late->why.blame;
    const char *object = object_name(profile, step);
    g_autofree char *delayed = name_thread(profile, step->delayed, late->loop->thread),
                    *command = latency_report_command(query, "callstacks");
    switch (blame->cause) {
    case CAUSE_INVERSION:
        // A mutex passes on only a real-time priority.
        return step->depth == 1 && sync_object_is(profile, step->first_object, "Mutex") &&
                       step->first_priority < PRIORITY_FIRST_FAIR
                   ? g_strdup_printf("Make %s a priority-inheriting mutex (PTHREAD_PRIO_INHERIT).",
                                     object)
                   : g_strdup_printf("Give %s the priority of the thread that waits for it.",
                                     delayed);
    case CAUSE_LOCK:
        return step->depth ? g_strdup_printf("Do that without holding %s.", object)
               : late_cycle_times(late)->is_open
                   ? g_strdup_printf("That may be a deadlock. To see where each thread waits, run: "
                                     "%s -metric wait-time",
                                     command)
                   : NULL;
    case CAUSE_OWN_WORK:
        return g_strdup_printf("To see its callers, run: %s -filter cycle=late", command);
    case CAUSE_PREEMPTED:
        return remedy_preemption(profile, late);
    case CAUSE_INTERRUPT:
        // Each CPU has timers of its own.
        return strstr(blame->name, "timer") || strstr(blame->name, "TIMER") ? NULL
               : g_str_has_suffix(blame->name, " softirq")
                   ? g_strdup("A softirq runs where it was raised. Move its source, or the thread, "
                              "to another CPU.")
                   : g_strdup("Move that interrupt to another CPU, in /proc/irq/N/smp_affinity.");
    case CAUSE_LATE_TIMER:
        return 2 * step->exit_ns >= late->why.excess_ns
                   ? g_strdup("That state is slow to leave. Hold /dev/cpu_dma_latency open with 0 "
                              "written to it, or disable the state.")
               : blame->frame != NO_FRAME ? g_strdup("Keep that work on another CPU.")
                                          : NULL;
    case CAUSE_IO:
        return g_strdup("Leave that I/O to another thread.");
    case CAUSE_PAGE_FAULT:
        return g_strdup("Allocate and touch that memory before the loop, and lock it with "
                        "mlockall(MCL_CURRENT | MCL_FUTURE).");
    case CAUSE_THROTTLED:
        return remedy_throttling(step);
    default:
        return NULL;
    }
}
