#include "host/query/latency/causes.h"

#include "host/base/pair_map.h"
#include "host/query/latency/regular_wait.h"
#include "host/query/select/selection.h"

// A tally has a sum for each cause, for each thread or name within that, and for each function.
enum level {
    OF_CAUSE,
    OF_THREAD,
    OF_FUNCTION,
    LEVELS,
};

struct sum {
    enum level level;
    uint64_t keys[2];
    uint32_t parent; // a row
    int64_t time_ns;
    struct blame blame;
    struct step longest;
};

struct tally {
    struct pair_map rows;
    GArray *sums;
    size_t path_count;
};

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSES] = {
        "unknown",   "own-work",   "preempted", "lock",       "priority-inversion", "waiting",
        "interrupt", "late-timer", "io",        "page-fault", "throttled"};
    return names[cause];
}

static uint32_t own_frame(const struct profile *profile, uint32_t stack)
{
    return stack && !profile_is_unsampled(profile, stack)
               ? query_leaf_frame(&(struct query){profile, .stack_mode = STACK_USER_ONLY}, stack)
               : NO_FRAME;
}

// The function that had interrupts off, and not the helper with which it turned them on.
static uint32_t kernel_frame(const struct profile *profile, uint32_t stack)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    query_frames(&(struct query){.profile = profile}, stack, frames);
    for (size_t i = 0; i < frames->len; i++) {
        uint32_t frame = g_array_index(frames, uint32_t, i);
        const char *name = profile_function(profile, profile_frame(profile, frame)->function)->name;
        if (!strstr(name, "unlock_irq") && !strstr(name, "irq_restore") &&
            !strstr(name, "irq_enable"))
            return frame;
    }
    return NO_FRAME;
}

uint32_t causes_frame(const struct profile *profile, const struct step *step)
{
    bool is_kernels =
        step->state == STEP_LATE_TIMER || (step->state == STEP_PREEMPTING && step->stack &&
                                           profile_process_of(profile, step->thread)->is_kernel);
    return is_kernels && step->stack ? kernel_frame(profile, step->stack)
                                     : own_frame(profile, step->stack);
}

static struct blame blame_directly(const struct profile *profile, const struct step *step)
{
    static const enum cause causes[STEP_STATES] = {[STEP_RUNNING] = CAUSE_OWN_WORK,
                                                   [STEP_FAULTING] = CAUSE_PAGE_FAULT,
                                                   [STEP_SLOWED] = CAUSE_THROTTLED,
                                                   [STEP_PREEMPTING] = CAUSE_PREEMPTED,
                                                   [STEP_THROTTLED] = CAUSE_THROTTLED,
                                                   [STEP_INTERRUPT] = CAUSE_INTERRUPT,
                                                   [STEP_LATE_TIMER] = CAUSE_LATE_TIMER,
                                                   [STEP_WAITING] = CAUSE_WAITING,
                                                   [STEP_DEVICE] = CAUSE_IO,
                                                   [STEP_PAGING] = CAUSE_PAGE_FAULT};
    struct blame blame = {causes[step->state], step->thread, causes_frame(profile, step),
                          step->name};
    if (step->state == STEP_WAITING && sync_object_is_lock(profile, step->object))
        blame.cause = CAUSE_LOCK;
    if (!blame.cause || blame.cause == CAUSE_LOCK || blame.cause == CAUSE_THROTTLED ||
        blame.cause == CAUSE_INTERRUPT) {
        blame.thread = NO_THREAD;
        blame.frame = NO_FRAME;
    }
    return blame;
}

// Whether its thread was held back by the machine, which no change to a lock would cure.
static bool lacks_cpu(const struct step *step)
{
    return step->state == STEP_PREEMPTING || step->state == STEP_READY ||
           step->state == STEP_THROTTLED || step->state == STEP_INTERRUPT ||
           step->state == STEP_STOLEN || step->state == STEP_SLOWED;
}

struct blame causes_blame(const struct profile *profile, const struct step *step)
{
    if (!step->depth)
        return blame_directly(profile, step);
    if (step->state == STEP_PREEMPTING && step->first_priority &&
        step->priority > step->first_priority)
        return (struct blame){CAUSE_INVERSION, step->thread, .frame = causes_frame(profile, step)};
    if (lacks_cpu(step) || profile_process_of(profile, step->delayed)->is_kernel)
        return blame_directly(profile, step);
    uint32_t stack = step->thread == step->delayed ? step->stack : step->delayed_stack;
    if (!sync_object_is_lock(profile, step->first_object))
        return (struct blame){CAUSE_WAITING, step->delayed, .frame = own_frame(profile, stack)};
    return (struct blame){
        CAUSE_LOCK, step->first_waker,
        .frame = own_frame(profile, step->depth > 1 ? step->first_waker_stack : stack)};
}

// Plus 1, or 0 for NO_FRAME.
static uint64_t function_of(const struct profile *profile, uint32_t frame)
{
    return frame == NO_FRAME ? 0 : profile_frame(profile, frame)->function + 1;
}

void causes_join_steps(const struct profile *profile, GArray *steps)
{
    struct step *all = (struct step *)(void *)steps->data;
    size_t kept = 0;
    int64_t longest_ns = 0;
    for (const struct step *step = all; step < all + steps->len; step++) {
        struct step *last = &all[kept - !!kept];
        int64_t length_ns = step->end_ns - step->begin_ns;
        if (!kept || !step_is_like(last, step) ||
            function_of(profile, causes_frame(profile, last)) !=
                function_of(profile, causes_frame(profile, step))) {
            all[kept++] = *step;
            longest_ns = length_ns;
            continue;
        }
        last->end_ns = step->end_ns;
        last->stack = length_ns > longest_ns ? step->stack : last->stack;
        longest_ns = MAX(longest_ns, length_ns);
    }
    g_array_set_size(steps, kept);
}

struct tally *tally_new(void)
{
    return g_memdup2(&(struct tally){.sums = g_array_new(false, false, sizeof(struct sum))},
                     sizeof(struct tally));
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    pair_map_release(&tally->rows);
    g_array_unref(tally->sums);
    g_free(tally);
}

static struct sum *sum_at(const struct tally *tally, uint32_t row)
{
    return &g_array_index(tally->sums, struct sum, row);
}

static void add_step(struct tally *tally, const struct profile *profile, const struct step *step)
{
    struct blame blame = causes_blame(profile, step);
    uint64_t function = function_of(profile, blame.frame);
    uint32_t row = 0;
    for (enum level level = 0; level < LEVELS; level++) {
        struct sum new = {level,
                          {blame.cause | level << 4 | (level == OF_FUNCTION ? function << 8 : 0),
                           level == OF_CAUSE ? 0 : (uintptr_t)blame.name ?: blame.thread},
                          .parent = row};
        bool added;
        uint32_t *slot = pair_map_slot(&tally->rows, new.keys[0], new.keys[1], &added);
        row = *slot = added ? g_array_append_val(tally->sums, new)->len - 1 : *slot;
        struct sum *sum = sum_at(tally, row);
        sum->time_ns += step->end_ns - step->begin_ns;
        if (step->end_ns - step->begin_ns > sum->longest.end_ns - sum->longest.begin_ns) {
            sum->longest = *step;
            sum->blame = blame;
        }
    }
}

void tally_add(struct tally *tally, const struct profile *profile, const GArray *steps)
{
    for (size_t i = 0; i < steps->len; i++)
        add_step(tally, profile, &g_array_index(steps, struct step, i));
    tally->path_count++;
}

static int64_t excess_ns(const struct sum *sum, const struct tally *usual)
{
    for (size_t i = 0; usual && i < usual->sums->len; i++)
        if (!memcmp(sum_at(usual, i)->keys, sum->keys, sizeof sum->keys))
            return sum->time_ns - sum_at(usual, i)->time_ns / (int64_t)usual->path_count;
    return sum->time_ns;
}

// Of a level's sums under a parent. One with a function comes before time that has no sample,
// unless it is much less.
static const struct sum *find_largest(const struct tally *tally, const struct tally *usual,
                                      enum level level, const struct sum *parent)
{
    const struct sum *best = NULL;
    int64_t most_ns = INT64_MIN;
    for (size_t i = 0; i < tally->sums->len; i++) {
        const struct sum *sum = sum_at(tally, i);
        if (sum->level != level || (parent && sum_at(tally, sum->parent) != parent))
            continue;
        int64_t own_ns = excess_ns(sum, usual);
        own_ns /= level == OF_FUNCTION && sum->blame.frame == NO_FRAME ? 4 : 1;
        best = own_ns > most_ns ? sum : best;
        most_ns = MAX(most_ns, own_ns);
    }
    return best;
}

struct explanation causes_explain(const struct profile *profile, const GArray *steps,
                                  const struct tally *usual)
{
    owned(tally) tally = tally_new();
    tally_add(tally, profile, steps);
    struct explanation explanation = {.blame = {CAUSE_UNKNOWN, NO_THREAD, .frame = NO_FRAME}};
    const struct sum *cause = find_largest(tally, usual, OF_CAUSE, NULL);
    if (!cause)
        return explanation;
    for (size_t i = 0; i < tally->sums->len; i++) {
        const struct sum *sum = sum_at(tally, i);
        if (sum->level == OF_CAUSE && sum->blame.cause == CAUSE_INVERSION &&
            (cause->blame.cause == CAUSE_LOCK || cause->blame.cause == CAUSE_WAITING) &&
            excess_ns(sum, usual) >= excess_ns(cause, usual) / 3)
            cause = sum;
    }
    const struct sum *thread = find_largest(tally, usual, OF_THREAD, cause),
                     *function = find_largest(tally, usual, OF_FUNCTION, thread);
    explanation =
        (struct explanation){function->blame, function->longest, excess_ns(thread, usual),
                             excess_ns(function, usual), .cause_ns = excess_ns(cause, usual)};
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        if (step->thread != NO_THREAD && profile_process_of(profile, step->thread)->is_sonde &&
            step->state != STEP_LATE_TIMER)
            explanation.sonde_ns += step->end_ns - step->begin_ns;
    }
    return explanation;
}
