#include "host/query/latency/cpu_steps.h"

#include "host/query/latency/distribution.h"
#include "host/query/select/query_cache.h"

enum {
    SAME_INTERRUPT_NS = 300000, // within which a sample and a wake-up come from one interrupt
    MIN_STOLEN_SAMPLES = 8,     // that must be missing in a row
    MIN_IDLE_NS = 500000,       // for which no CPU idles by chance while a thread is ready on it
    MIN_THROTTLED_NS = 5000000,
    RENEWAL_NS = 1000000, // from a quota's timer until the thread runs
    MAX_WAITERS = 64,
    MAX_POLICIES = 32, // of frequencies
    TEARDOWN_NS = 1000000,
};

#define REAL_TIME_LIMIT "the real-time limit"
#define CPU_QUOTA "a cgroup's CPU quota"

void cpu_steps_add(const struct tracing *tracing, const struct step *step)
{
    GArray *steps = tracing->steps;
    struct step *last = steps->len ? &g_array_index(steps, struct step, steps->len - 1) : NULL;
    if (step->end_ns <= step->begin_ns)
        return;
    // Bringing a CPU out of idle is part of what each wait for a device costs.
    bool is_waking = last && last->state >= STEP_DEVICE && step->state == STEP_READY &&
                     last->delayed == step->delayed && step->end_ns - step->begin_ns < MIN_IDLE_NS;
    if (is_waking || (last && last->stack == step->stack && step_is_like(last, step)))
        last->end_ns = step->end_ns;
    else
        g_array_append_vals(steps, step, 1);
}

static const struct profile_frame *frame_of(const struct profile *profile, uint32_t stack)
{
    const struct profile_location *location =
        profile_location(profile, profile_stack(profile, stack)->location);
    return profile_frame(profile, location->first_frame + location->frame_count - 1);
}

static bool is_in_kernel(const struct profile *profile, uint32_t stack)
{
    return stack && profile_module(profile, frame_of(profile, stack)->module)->is_kernel;
}

static bool is_in_fault(const struct profile *profile, uint32_t stack)
{
    for (; is_in_kernel(profile, stack); stack = profile_stack(profile, stack)->caller) {
        const char *name = profile_function(profile, frame_of(profile, stack)->function)->name;
        if (strstr(name, "page_fault") || strstr(name, "do_mem_abort") ||
            strstr(name, "do_user_addr_fault") || strstr(name, "handle_mm_fault"))
            return true;
    }
    return false;
}

// Takes the interrupt that has the CPU at the beginning of a step, or ends the step at the next.
// Under PREEMPT_RT a softirq can lose the CPU, so it counts only on its own thread.
static bool take_interrupt(const struct tracing *tracing, struct step *step, uint32_t runner)
{
    static const Pb__Journal__Kind kinds[] = {PB__JOURNAL__KIND__INTERRUPT,
                                              PB__JOURNAL__KIND__SOFTIRQ};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const struct slice *slice =
            history_next(history_slices(tracing->history, kinds[i], step->cpu), step->begin_ns);
        if (!slice || (i && runner != NO_THREAD && slice->thread != runner &&
                       slice->begin_ns <= step->begin_ns))
            continue;
        bool has_cpu = slice->begin_ns <= step->begin_ns;
        step->end_ns = MIN(step->end_ns, has_cpu ? slice->end_ns : slice->begin_ns);
        if (!has_cpu)
            continue;
        step->state = STEP_INTERRUPT;
        step->name = profile_label(tracing->profile, slice->label)->name;
        step->thread = NO_THREAD;
        step->stack = step->priority = 0;
        return true;
    }
    return false;
}

// Gives a step the stack of the run's nearest sample, and ends it where another is nearer.
static void take_sample(const struct tracing *tracing, struct step *step,
                        const struct state_row *run)
{
    const GArray *samples = history_samples(tracing->history, run->thread);
    const struct slice *before = history_last(samples, step->begin_ns),
                       *after = history_next(samples, step->begin_ns);
    const Pb__Target *facts = tracing->target->facts;
    int64_t interval_ns = MIN(facts->interval_ns, INT32_MAX);
    // Of a thread that runs in many brief stretches, few have a sample of their own.
    const struct slice *near = before && before->end_ns >= run->begin_ns - interval_ns ? before
                               : after && after->end_ns <= run->end_ns + interval_ns   ? after
                                                                                       : NULL;
    before = before && before->end_ns >= run->begin_ns ? before : NULL;
    after = after && after->end_ns <= run->end_ns ? after : NULL;
    int64_t from_ns = before ? before->end_ns : run->begin_ns,
            to_ns = after ? after->end_ns : run->end_ns, middle_ns = (from_ns + to_ns) / 2;
    // The late sample that ends such a gap would have struck in the kernel, had that been the
    // cause.
    if (facts->stolen_ns && facts->kernel_sampled && !facts->lost_in_ring && !facts->lost_on_link &&
        !facts->thinned && to_ns - from_ns > MIN_STOLEN_SAMPLES * interval_ns && after &&
        !is_in_kernel(tracing->profile, after->label) && step->state == STEP_RUNNING) {
        step->state = STEP_STOLEN;
        before = NULL;
    }
    bool is_early = before && (!after || step->begin_ns < middle_ns);
    step->stack = is_early                                            ? before->label
                  : after                                             ? after->label
                  : near && run->end_ns - run->begin_ns < interval_ns ? near->label
                                                                      : 0;
    step->end_ns = MIN(step->end_ns, is_early && after ? middle_ns : to_ns);
}

// The median in the life of the thread whose path it is.
static uint32_t usual_megahertz(const struct tracing *tracing, uint32_t cpu, const GArray *readings)
{
    bool added;
    uint32_t *usual = pair_map_slot(tracing->usual_megahertz, tracing->thread, cpu, &added);
    if (!added)
        return *usual;
    const struct profile_thread *life = profile_thread(tracing->profile, tracing->thread);
    g_autoptr(GArray) all = distribution_new();
    for (size_t i = spans_find(readings, life->start_ns), end = spans_find(readings, life->end_ns);
         i < end; i++)
        distribution_add(all, g_array_index(readings, struct slice, i).label);
    return *usual = MAX(distribution_at(distribution_sort(all), 50), 1);
}

// The frequency is polled, so it must have been low both before the step and after it.
static void split_off_slowness(const struct tracing *tracing, struct step *step)
{
    const GArray *readings = NULL;
    uint32_t cpu = MIN(step->cpu, MAX_POLICIES);
    while (
        cpu &&
        !(readings = history_slices(tracing->history, PB__JOURNAL__KIND__CPU_MEGAHERTZ, cpu))->len)
        cpu--;
    const struct slice *before = cpu ? history_last(readings, step->begin_ns) : NULL,
                       *after = cpu ? history_next(readings, step->begin_ns) : NULL;
    double share = before && after && before->label ? (double)MAX(before->label, after->label) /
                                                          usual_megahertz(tracing, cpu, readings)
                                                    : 1;
    if (share > 0.9)
        return;
    struct step needed = *step;
    needed.end_ns = step->begin_ns += (step->end_ns - step->begin_ns) * share;
    cpu_steps_add(tracing, &needed);
    step->state = STEP_SLOWED;
    step->name = "a lowered frequency";
}

void cpu_steps_running(const struct tracing *tracing, struct step like, const struct state_row *row)
{
    like.state = STEP_RUNNING;
    like.cpu = row->cpu;
    for (struct step step; like.begin_ns < like.end_ns; like.begin_ns = step.end_ns) {
        step = like;
        if (!take_interrupt(tracing, &step, row->thread)) {
            take_sample(tracing, &step, row);
            step.state = is_in_fault(tracing->profile, step.stack) ? STEP_FAULTING : step.state;
            if (step.state == STEP_RUNNING)
                split_off_slowness(tracing, &step);
        }
        cpu_steps_add(tracing, &step);
    }
}

// The run that has the CPU at the beginning of a step, or NULL. Ends the step where that changes.
static const struct state_row *take_run(const struct tracing *tracing, struct step *step)
{
    const struct state_row *run =
        history_next(history_of_cpu(tracing->history, step->cpu), step->begin_ns);
    bool has_cpu = run && run->begin_ns <= step->begin_ns;
    if (run)
        step->end_ns = MIN(step->end_ns, has_cpu ? run->end_ns : run->begin_ns);
    return has_cpu ? run : NULL;
}

static bool sees_idling(const struct tracing *tracing)
{
    return tracing->target->facts->latency && tracing->target->facts->latency->sees_idling;
}

static void name_idle_state(const struct tracing *tracing, struct step *step)
{
    const struct slice *entry = history_last(
        history_slices(tracing->history, PB__JOURNAL__KIND__IDLE_STATE, step->cpu), step->begin_ns);
    const struct profile_label *state = profile_label(tracing->profile, entry ? entry->label : 0);
    step->name = !sees_idling(tracing) ? NULL : *state->name ? state->name : "idle";
    step->exit_ns = MIN(g_ascii_strtoull(state->detail, NULL, 10), INT32_MAX) * 1000;
}

static bool is_real_time(uint8_t priority)
{
    return priority && priority < PRIORITY_FIRST_FAIR;
}

// Whether the thread got its CPU just as its quota was renewed.
static bool ends_with_renewal(const struct tracing *tracing, const struct state_row *ready)
{
    const GArray *renewals = history_slices(tracing->history, PB__JOURNAL__KIND__QUOTA_RENEWED, 0);
    for (size_t i = spans_find(renewals, ready->end_ns - RENEWAL_NS);
         ready->end_ns - ready->begin_ns >= MIN_THROTTLED_NS && i < renewals->len &&
         g_array_index(renewals, struct slice, i).end_ns <= ready->end_ns;
         i++)
        if (strstr(profile_label(tracing->profile, g_array_index(renewals, struct slice, i).label)
                       ->name,
                   is_real_time(ready->priority) ? "_rt_" : "_cfs_"))
            return true;
    return false;
}

// A quota's timer runs for as long as its cgroup uses a CPU.
static bool may_have_quota(const struct profile *profile)
{
    const GArray *renewals = query_cache_journal(profile, PB__JOURNAL__KIND__QUOTA_RENEWED);
    for (size_t i = 0; i < renewals->len; i++)
        if (strstr(profile_label(profile, g_array_index(renewals, struct profile_entry, i).label)
                       ->name,
                   "_cfs_"))
            return true;
    return false;
}

// A row has the priority with which its thread left the CPU, and not one that it had inherited.
static bool may_have_inherited(const struct tracing *tracing, const struct state_row *run,
                               uint8_t priority)
{
    const GArray *waits = history_ended_by(tracing->history, run->thread);
    for (size_t i = spans_find(waits, run->begin_ns), end = MIN(i + MAX_WAITERS, waits->len);
         i < end; i++)
        if (g_array_index(waits, struct state_row, i).priority <= priority &&
            g_array_index(waits, struct state_row, i).begin_ns < run->end_ns)
            return true;
    return false;
}

// Whether the scheduler chose to give the CPU to a lesser thread, or to none.
static bool was_passed_over(const struct tracing *tracing, const struct step *step,
                            const struct state_row *ready, const struct state_row *run)
{
    if (run)
        return is_real_time(ready->priority) && run->priority >= PRIORITY_FIRST_FAIR &&
               ready->end_ns - ready->begin_ns >= MIN_THROTTLED_NS &&
               (ready->is_forced || run->begin_ns > ready->begin_ns) &&
               !may_have_inherited(tracing, run, ready->priority);
    // A hypervisor can also hold up an idle CPU.
    if (!is_real_time(ready->priority) && !may_have_quota(tracing->profile))
        return false;
    const GArray *runs = history_of_cpu(tracing->history, step->cpu);
    const struct state_row *last = history_last(runs, step->begin_ns),
                           *next = history_next(runs, step->begin_ns);
    // A thread's end is recorded before it has freed its memory.
    return sees_idling(tracing) && last && (ready->is_forced || last->end_ns > ready->begin_ns) &&
           profile_thread(tracing->profile, last->thread)->end_ns > last->end_ns + TEARDOWN_NS &&
           (next ? next->begin_ns : ready->end_ns) - last->end_ns >= MIN_IDLE_NS;
}

static void take_rival(const struct tracing *tracing, struct step *step,
                       const struct state_row *run)
{
    const char *name = profile_thread(tracing->profile, run->thread)->name;
    // With threaded interrupts, a handler is a thread of the kernel's.
    bool is_handler = profile_process_of(tracing->profile, run->thread)->is_kernel &&
                      g_str_has_prefix(name, "irq/");
    step->state = is_handler ? STEP_INTERRUPT : STEP_PREEMPTING;
    step->name = is_handler ? name : NULL;
    step->thread = run->thread;
    step->priority = run->priority;
    take_sample(tracing, step, run);
}

// Whether the ready thread would not have had the CPU even without the interrupts during a run.
static bool keeps_cpu(const struct tracing *tracing, const struct state_row *run,
                      const struct state_row *ready)
{
    return run && is_real_time(run->priority) && run->priority <= ready->priority &&
           !profile_process_of(tracing->profile, run->thread)->is_kernel;
}

void cpu_steps_ready(const struct tracing *tracing, struct step like, const struct state_row *row)
{
    bool is_seen = row->state == STATE_READY,
         was_renewed = is_seen && ends_with_renewal(tracing, row);
    like.state = STEP_READY;
    like.cpu = row->other_cpu;
    for (struct step step; like.begin_ns < like.end_ns; like.begin_ns = step.end_ns) {
        step = like;
        const struct state_row *run = take_run(tracing, &step);
        bool is_outranked = run && is_real_time(run->priority) && run->priority <= row->priority;
        if (is_seen && (was_renewed ? !is_outranked : was_passed_over(tracing, &step, row, run))) {
            step.state = STEP_THROTTLED;
            step.name = is_real_time(row->priority) ? REAL_TIME_LIMIT : CPU_QUOTA;
        } else if (!keeps_cpu(tracing, run, row) &&
                   take_interrupt(tracing, &step, run ? run->thread : NO_THREAD)) {
        } else if (run) {
            take_rival(tracing, &step, run);
        } else if (is_seen && !sees_idling(tracing)) {
            step.state = STEP_PREEMPTING;
            step.thread = NO_THREAD;
            step.stack = step.priority = 0;
        } else {
            name_idle_state(tracing, &step);
        }
        cpu_steps_add(tracing, &step);
    }
}

// The sampling clock was held up too, and struck where interrupts came on again.
static uint32_t find_interrupts_off(const struct tracing *tracing, const struct step *step,
                                    const struct state_row *run, int64_t fired_ns)
{
    const struct slice *sample =
        history_next(history_samples(tracing->history, run->thread), step->begin_ns);
    return sample && llabs(sample->end_ns - fired_ns) <= SAME_INTERRUPT_NS &&
                   is_in_kernel(tracing->profile, sample->label)
               ? sample->label
               : 0;
}

void cpu_steps_late_timer(const struct tracing *tracing, struct step like,
                          const struct state_row *wait)
{
    like.state = STEP_LATE_TIMER;
    like.cpu = wait->other_cpu;
    for (struct step step; like.begin_ns < like.end_ns; like.begin_ns = step.end_ns) {
        step = like;
        const struct state_row *run = take_run(tracing, &step);
        step.thread = run ? run->thread : NO_THREAD;
        step.priority = run ? run->priority : 0;
        step.stack = run ? find_interrupts_off(tracing, &step, run, wait->end_ns) : 0;
        if (!take_interrupt(tracing, &step, step.thread) && !run)
            name_idle_state(tracing, &step);
        cpu_steps_add(tracing, &step);
    }
}
