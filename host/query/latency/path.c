#include "host/query/latency/path.h"

#include "host/query/latency/cpu_steps.h"
#include "host/query/latency/regular_wait.h"

enum {
    MAX_DEPTH = 8
};

struct paths {
    const struct profile *profile;
    struct tracing *tracings; // by target; without a history until it is needed
    struct pair_map usual_megahertz;
};

struct paths *paths_new(const struct profile *profile)
{
    return g_memdup2(
        &(struct paths){profile, .tracings = g_new0(struct tracing, profile->targets->len)},
        sizeof(struct paths));
}

void paths_free(struct paths *paths)
{
    if (!paths)
        return;
    for (size_t i = 0; i < paths->profile->targets->len; i++)
        history_free(paths->tracings[i].history);
    pair_map_release(&paths->usual_megahertz);
    g_free(paths->tracings);
    g_free(paths);
}

static struct tracing *tracing_of(struct paths *paths, uint32_t thread)
{
    const struct profile *profile = paths->profile;
    struct tracing *tracing = &paths->tracings[profile_process_of(profile, thread)->target];
    if (tracing->history)
        return tracing;
    *tracing = (struct tracing){profile, profile_target_of(profile, thread),
                                .usual_megahertz = &paths->usual_megahertz};
    tracing->history = history_new(profile, tracing->target);
    return tracing;
}

struct history *paths_history(struct paths *paths, uint32_t thread)
{
    return tracing_of(paths, thread)->history;
}

static void walk(const struct tracing *tracing, struct step like, uint32_t thread,
                 const struct step *fallback, int64_t woken_ns);

static bool is_kernels(const struct tracing *tracing, uint32_t thread)
{
    return profile_process_of(tracing->profile, thread)->is_kernel;
}

static enum step_state state_of_wait(const struct tracing *tracing, const struct state_row *wait)
{
    const struct profile *profile = tracing->profile;
    const uint32_t *labels = profile_tags(profile, wait->tags)->labels;
    bool is_ended_by_kernel =
        wait->waker ? is_kernels(tracing, wait->waker - 1)
                    : !wait->timer_us &&
                          g_str_equal(profile_label(profile, labels[PB__TAGS__KIND__WAKER])->name,
                                      WAKER_INTERRUPT);
    if (sync_object_is(profile, labels[PB__TAGS__KIND__SYNC_OBJECT], "Page Fault"))
        return STEP_PAGING;
    if (wait->is_forced && !wait->waker)
        return STEP_DEVICE;
    return is_ended_by_kernel && sync_object_is(profile, labels[PB__TAGS__KIND__SYNC_OBJECT], "I/O")
               ? STEP_DEVICE
               : STEP_WAITING;
}

// Under PREEMPT_RT most timers fire in a thread, which needs a CPU like any other.
static void walk_late_timer(const struct tracing *tracing, struct step like,
                            const struct state_row *wait)
{
    const struct state_row *run =
        history_next(history_of_cpu(tracing->history, wait->other_cpu), wait->end_ns - 1);
    const char *name = run ? profile_thread(tracing->profile, run->thread)->name : "";
    bool is_threaded = run && run->begin_ns <= wait->end_ns && is_kernels(tracing, run->thread) &&
                       (g_str_has_prefix(name, "ksoftirqd/") || g_str_has_prefix(name, "ktimers/"));
    const struct state_row *ready =
        is_threaded ? history_last(history_of_thread(tracing->history, run->thread), run->begin_ns)
                    : NULL;
    int64_t end_ns = like.end_ns;
    if (ready && ready->state == STATE_READY) {
        like.end_ns = CLAMP(ready->begin_ns, like.begin_ns, end_ns);
        cpu_steps_late_timer(tracing, like, wait);
        like.begin_ns = like.end_ns;
        like.end_ns = CLAMP(ready->end_ns, like.begin_ns, end_ns);
        cpu_steps_ready(tracing, like, ready);
        like.begin_ns = like.end_ns;
        like.end_ns = end_ns;
    }
    cpu_steps_late_timer(tracing, like, wait);
}

// Whoever sends a fatal signal has not held the lock.
static bool ends_in_death(const struct tracing *tracing, const struct state_row *wait)
{
    const struct profile *profile = tracing->profile;
    const GArray *rows = history_of_thread(tracing->history, wait->thread);
    int64_t end_ns = profile_thread(profile, wait->thread)->end_ns;
    for (size_t i = spans_find(rows, wait->end_ns); i < rows->len; i++)
        if (g_array_index(rows, struct state_row, i).state == STATE_BLOCKED &&
            !g_array_index(rows, struct state_row, i).is_forced)
            return false;
    return end_ns < wait->end_ns + THREAD_EXIT_NS && end_ns < tracing->target->end_ns &&
           sync_object_is_lock(
               profile, profile_tags(profile, wait->tags)->labels[PB__TAGS__KIND__SYNC_OBJECT]);
}

static void walk_wait(const struct tracing *tracing, struct step like, const struct state_row *wait)
{
    like.state = state_of_wait(tracing, wait);
    like.object = profile_tags(tracing->profile, wait->tags)->labels[PB__TAGS__KIND__SYNC_OBJECT];
    struct step inner = like;
    if (wait->timer_us && like.state == STEP_WAITING) {
        int64_t due_ns = wait->end_ns - (wait->timer_us - 1) * INT64_C(1000);
        like.end_ns = inner.begin_ns = CLAMP(due_ns, like.begin_ns, like.end_ns);
        cpu_steps_add(tracing, &like);
        walk_late_timer(tracing, inner, wait);
    } else if (wait->waker && like.depth < MAX_DEPTH &&
               !sync_object_is(tracing->profile, like.object, "Stop") &&
               !ends_in_death(tracing, wait)) {
        if (!inner.depth++) {
            inner.first_object = like.object;
            inner.first_waker = wait->waker - 1;
        } else if (like.depth == 1) {
            inner.first_waker_stack = wait->stack;
        }
        walk(tracing, inner, wait->waker - 1, &like, wait->end_ns);
    } else {
        cpu_steps_add(tracing, &like);
    }
}

// `fallback` is the step of a time of which the thread's states say nothing. A thread of the kernel
// serves everybody, so only its want of a CPU says anything. A waker that is asleep at `woken_ns`
// has left a packet for the kernel to deliver, and that sleep has held up nobody.
static void walk(const struct tracing *tracing, struct step like, uint32_t thread,
                 const struct step *fallback, int64_t woken_ns)
{
    const GArray *rows = history_of_thread(tracing->history, thread);
    for (struct step step; like.begin_ns < like.end_ns; like.begin_ns = step.end_ns) {
        const struct state_row *row = history_next(rows, like.begin_ns);
        bool is_known = row && row->begin_ns <= like.begin_ns;
        bool tells = is_known &&
                     (!like.depth || row->state == STATE_READY || !is_kernels(tracing, thread)) &&
                     !(row->state == STATE_BLOCKED && row->end_ns > woken_ns);
        step = tells ? like : *fallback;
        step.begin_ns = like.begin_ns;
        step.end_ns = !row ? like.end_ns : MIN(like.end_ns, is_known ? row->end_ns : row->begin_ns);
        if (!tells) {
            cpu_steps_add(tracing, &step);
            continue;
        }
        step.thread = step.delayed = thread;
        step.stack = step.delayed_stack = row->stack;
        step.priority = row->priority;
        step.first_priority = like.depth ? like.first_priority : row->priority;
        if (row->state == STATE_RUNNING)
            cpu_steps_running(tracing, step, row);
        else if (row->state == STATE_READY)
            cpu_steps_ready(tracing, step, row);
        else
            walk_wait(tracing, step, row);
    }
}

GArray *paths_trace(struct paths *paths, uint32_t thread, int64_t begin_ns, int64_t end_ns,
                    bool is_due)
{
    struct tracing *tracing = tracing_of(paths, thread);
    tracing->thread = thread;
    tracing->steps = g_array_sized_new(false, false, sizeof(struct step), 1);
    struct step step = {begin_ns, .thread = thread, .delayed = thread, .first_waker = NO_THREAD};
    for (; step.begin_ns < end_ns; step.begin_ns = step.end_ns) {
        step.end_ns = history_look(tracing->history, step.begin_ns, end_ns);
        const struct state_row *row =
            history_next(history_of_thread(tracing->history, thread), step.begin_ns);
        if (is_due && row && row->begin_ns <= begin_ns && row->state == STATE_BLOCKED &&
            wait_is_unheard(tracing->profile, row)) {
            step.end_ns = MIN(step.end_ns, row->end_ns);
            cpu_steps_ready(tracing, step, row);
        } else {
            walk(tracing, step, thread, &step, INT64_MAX);
        }
    }
    return g_steal_pointer(&tracing->steps);
}
