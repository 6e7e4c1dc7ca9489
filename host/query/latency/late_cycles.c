#include "host/query/latency/late_cycles.h"

#include "host/query/latency/distribution.h"
#include "host/query/latency/history.h"

enum {
    // Usual cycles are taken in runs, which share the reading of thread states.
    USUAL_RUNS = 4,
    USUAL_IN_RUN = 16,
    MAX_KERNEL_STATES = 16,
};

// A stretch for which a thread's own work or wait lay on a late cycle's path.
struct visit {
    int64_t begin_ns, end_ns;
    uint32_t thread, late;
};

GArray *late_cycles_trace(struct paths *paths, const struct loop *loop, size_t number)
{
    const struct cycle *cycle = loop_cycle(loop, number);
    return paths_trace(paths, loop->thread, cycle->begin_ns, cycle->end_ns, loop->has_timer);
}

static int compare_begins(const void *a, const void *b)
{
    return distribution_compare(&late_cycle_times(*(struct late_cycle *const *)a)->begin_ns,
                                &late_cycle_times(*(struct late_cycle *const *)b)->begin_ns);
}

GPtrArray *late_cycles_in_order(GArray *cycles)
{
    GPtrArray *order = g_ptr_array_sized_new(cycles->len);
    for (size_t i = 0; i < cycles->len; i++)
        g_ptr_array_add(order, &g_array_index(cycles, struct late_cycle, i));
    g_ptr_array_sort(order, compare_begins);
    return order;
}

static void list_usual(const struct loop *loop, GArray *usual)
{
    size_t count = loop->cycles->len;
    for (size_t run = 0; run < USUAL_RUNS; run++)
        for (size_t i = count * run / USUAL_RUNS, taken = 0;
             i < count * (run + 1) / USUAL_RUNS && taken < USUAL_IN_RUN; i++) {
            const struct cycle *cycle = loop_cycle(loop, i);
            if (cycle->is_unmeasured ||
                llabs(cycle_ns(cycle) - loop->usual_ns) > loop->usual_ns / 4)
                continue;
            g_array_append_vals(usual, &(struct late_cycle){loop, .number = i}, 1);
            taken++;
        }
}

static void add_visits(GArray *visits, const GArray *steps, uint32_t late)
{
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        // It takes the place of those that it waits for, so the first waker is always on the path.
        uint32_t threads[] = {step->first_waker, step->depth > 1 ? step->delayed : NO_THREAD};
        for (size_t j = 0; j < 2 && threads[j] != NO_THREAD; j++) {
            struct visit *last =
                visits->len ? &g_array_index(visits, struct visit, visits->len - 1) : NULL;
            if (last && last->late == late && last->thread == threads[j] &&
                last->end_ns == step->begin_ns)
                last->end_ns = step->end_ns;
            else
                g_array_append_vals(
                    visits, &(struct visit){step->begin_ns, step->end_ns, threads[j], late}, 1);
        }
    }
}

static int64_t unknown_ns(const GArray *steps)
{
    int64_t time_ns = 0;
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);
        time_ns += step->state == STEP_UNKNOWN ? step->end_ns - step->begin_ns : 0;
    }
    return time_ns;
}

// What a device has for a thread is often passed on by a thread of the kernel. If that was kept
// from its CPU, the cycle was due when that was woken.
static void begin_with_kernel_thread(struct paths *paths, const struct profile *profile,
                                     const struct loop *loop, struct cycle *cycle)
{
    if (!cycle->waker || !profile_process_of(profile, cycle->waker - 1)->is_kernel ||
        cycle->is_unmeasured ||
        cycle->end_ns - cycle[-1].end_ns <= cycle->limit_ns + cycle->period_ns / 2)
        return;
    struct history *history = paths_history(paths, loop->thread);
    int64_t due_ns = cycle->begin_ns;
    for (int i = 0; i < MAX_KERNEL_STATES && due_ns > cycle[-1].end_ns; i++) {
        history_look(history, due_ns, due_ns);
        const struct state_row *row =
            history_next(history_of_thread(history, cycle->waker - 1), due_ns - 1);
        if (!row || row->begin_ns >= due_ns || row->state == STATE_BLOCKED ||
            (row->state == STATE_RUNNING && due_ns - row->begin_ns > cycle->limit_ns / 2))
            break;
        due_ns = MAX(row->begin_ns, cycle[-1].end_ns);
    }
    if (cycle->end_ns - due_ns > cycle->limit_ns) {
        cycle->begin_ns = due_ns;
        cycle->is_late = true;
    }
}

// Returns whether it has any.
static bool list_late(const struct profile *profile, struct paths *paths, const struct loop *loop,
                      GArray *late)
{
    size_t before = late->len;
    for (size_t i = 0; i < loop->cycles->len; i++) {
        if (i)
            begin_with_kernel_thread(paths, profile, loop, loop_cycle(loop, i));
        if (loop_cycle(loop, i)->is_late)
            g_array_append_vals(late, &(struct late_cycle){loop, .number = i}, 1);
    }
    return late->len > before;
}

// Fails where records are missing, in which the thread may have come back to its wait unseen.
static bool explain(const struct profile *profile, struct late_cycle *late, const GArray *steps,
                    const struct tally *usual)
{
    const struct loop *loop = late->loop;
    struct cycle *cycle = loop_cycle(loop, late->number);
    cycle->is_unmeasured = loop->stack && cycle_ns(cycle) - unknown_ns(steps) <= cycle->limit_ns;
    // Where the usual cycle is late too, all of it is the excess.
    bool is_usual = loop->usual_ns > cycle->limit_ns && cycle_ns(cycle) < loop->usual_ns / 2 * 3;
    late->why = causes_explain(profile, steps, is_usual ? NULL : usual);
    return cycle->is_late = !cycle->is_unmeasured;
}

static int compare_visits(const void *a, const void *b)
{
    const struct visit *first = a, *second = b;
    return first->thread != second->thread
               ? (first->thread < second->thread ? -1 : 1)
               : distribution_compare(&first->begin_ns, &second->begin_ns);
}

// Drops the late cycles of which half the excess or more lies on other threads' late paths.
static void drop_workers(GArray *cycles, GArray *visits)
{
    g_array_sort(visits, compare_visits);
    struct late_cycle *all = (struct late_cycle *)(void *)cycles->data;
    const struct visit *first = (void *)visits->data, *end = first + visits->len;
    for (struct late_cycle *late = all; late < all + cycles->len; late++) {
        struct cycle *cycle = loop_cycle(late->loop, late->number);
        uint32_t thread = late->loop->thread;
        while (first < end && (first->thread < thread ||
                               (first->thread == thread && first->end_ns <= cycle->begin_ns)))
            first++;
        int64_t covered_ns = 0, from_ns = cycle->begin_ns;
        for (const struct visit *visit = first;
             visit < end && visit->thread == thread && visit->begin_ns < cycle->end_ns; visit++) {
            int64_t to_ns = MIN(visit->end_ns, cycle->end_ns);
            if (all[visit->late].loop == late->loop ||
                !late_cycle_times(&all[visit->late])->is_late || to_ns <= from_ns)
                continue;
            covered_ns += to_ns - MAX(from_ns, visit->begin_ns);
            from_ns = to_ns;
        }
        int64_t excess_ns = cycle_ns(cycle) - MIN(late->loop->usual_ns, cycle->limit_ns);
        cycle->is_on_other_path = cycle->is_late && 2 * covered_ns >= excess_ns;
        cycle->is_late &= !cycle->is_on_other_path;
    }
    size_t kept = 0;
    for (size_t i = 0; i < cycles->len; i++)
        if (late_cycle_times(&all[i])->is_late)
            all[kept++] = all[i];
    g_array_set_size(cycles, kept);
}

static int compare_late(const void *a, const void *b)
{
    return distribution_compare(&(int64_t){cycle_ns(late_cycle_times(b))},
                                &(int64_t){cycle_ns(late_cycle_times(a))});
}

GArray *late_cycles_find(const struct profile *profile, const GArray *loops, struct paths *paths,
                         size_t *doubtful_count)
{
    GArray *late = g_array_sized_new(false, false, sizeof(struct late_cycle), 1);
    g_autoptr(GArray) usual = g_array_copy(late);
    g_autoptr(GPtrArray) tallies = g_ptr_array_new_with_free_func((GDestroyNotify)tally_free);
    g_ptr_array_set_size(tallies, profile->threads->len);
    for (size_t i = 0; i < loops->len; i++) {
        const struct loop *loop = &g_array_index(loops, struct loop, i);
        if (list_late(profile, paths, loop, late)) {
            list_usual(loop, usual);
            tallies->pdata[loop->thread] = tally_new();
        }
    }
    g_autoptr(GPtrArray) usual_in_order = late_cycles_in_order(usual),
                         in_order = late_cycles_in_order(late);
    for (size_t i = 0; i < usual_in_order->len; i++) {
        const struct late_cycle *one = usual_in_order->pdata[i];
        g_autoptr(GArray) steps = late_cycles_trace(paths, one->loop, one->number);
        tally_add(tallies->pdata[one->loop->thread], profile, steps);
    }
    g_autoptr(GArray) visits = g_array_sized_new(false, false, sizeof(struct visit), 1);
    for (size_t i = 0; i < in_order->len; i++) {
        struct late_cycle *one = in_order->pdata[i];
        g_autoptr(GArray) steps = late_cycles_trace(paths, one->loop, one->number);
        *doubtful_count += !explain(profile, one, steps, tallies->pdata[one->loop->thread]);
        add_visits(visits, steps, one - (struct late_cycle *)(void *)late->data);
    }
    drop_workers(late, visits);
    g_array_sort(late, compare_late);
    return late;
}
