#include "host/query/latency/loops.h"

#include "host/profile/spans.h"
#include "host/profile/states.h"
#include "host/query/latency/catch_up.h"
#include "host/query/latency/distribution.h"
#include "host/query/latency/regular_wait.h"
#include "host/query/select/query_cache.h"
#include "host/query/select/triggers.h"
#include "proto/flight.h"
#include "proto/format.h"

enum {
    MIN_ANNOTATIONS = 4,
    MIN_OTHER_CYCLES = 20, // a shorter loop before or after a thread's own is its start or its end
    MAX_OTHER_DEPTH = 8,
    // Without a period, a late cycle is longer than the usual one by at least this,
    MIN_EXCESS_NS = 5000000,
    SPREADS = 5, // and than the 90th percentile by so many times its distance from the median
};

// What is known of one thread.
struct life {
    GArray *waits;
    GArray *delays; // spans in which it was ready after a wake-up
    GArray *runs;   // and in which it ran
};

static struct life *life_of(struct life *lives, uint32_t thread)
{
    lives[thread].waits = lives[thread].waits ?: g_array_new(false, false, sizeof(struct wait));
    lives[thread].delays = lives[thread].delays ?: spans_new();
    lives[thread].runs = lives[thread].runs ?: spans_new();
    return &lives[thread];
}

static void take_row(const struct profile *profile, const struct state_row *row, struct life *lives)
{
    if (row->state == STATE_READY && !row->is_forced)
        spans_add(life_of(lives, row->thread)->delays, row->begin_ns, row->end_ns);
    if (row->state == STATE_RUNNING)
        spans_add(life_of(lives, row->thread)->runs, row->begin_ns, row->end_ns);
    if (row->state != STATE_BLOCKED)
        return;
    const uint32_t *labels = profile_tags(profile, row->tags)->labels;
    struct wait wait = {
        row->begin_ns,
        row->end_ns,
        row->end_ns - (row->timer_us ? (row->timer_us - 1) * INT64_C(1000) : 0),
        -1,
        row->stack,
        labels[PB__TAGS__KIND__SYNC_OBJECT],
        row->waker,
        row->is_forced,
        .has_timer = row->timer_us && !row->is_forced,
        .is_open = g_str_equal(profile_label(profile, labels[PB__TAGS__KIND__WAKER])->name,
                               WAKER_NONE_YET),
        .is_unheard = wait_is_unheard(profile, row),
    };
    g_array_append_val(life_of(lives, row->thread)->waits, wait);
}

static void read_lives(const struct profile *profile, struct life *lives)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct state_row));
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *target = profile_target(profile, i);
        if (!target->states || !target->facts->threading ||
            target->facts->threading->source == PB__THREADING__SOURCE__POLLING)
            continue;
        for (size_t j = 0; j < target->states->blocks->len; j++) {
            const struct state_block *block =
                &g_array_index(target->states->blocks, struct state_block, j);
            if (block->is_of_bystanders)
                continue;
            states_read_block(profile, target, block, rows);
            for (size_t k = 0; k < rows->len; k++)
                take_row(profile, &g_array_index(rows, struct state_row, k), lives);
        }
    }
    const GArray *passes = query_cache_journal(profile, PB__JOURNAL__KIND__TIMER_PASSED);
    for (size_t i = 0; i < passes->len; i++) {
        const struct profile_entry *pass = &g_array_index(passes, struct profile_entry, i);
        struct wait wait = {pass->time_ns, pass->time_ns, pass->time_ns - pass->value, -1,
                            .has_timer = true};
        g_array_append_val(life_of(lives, pass->thread)->waits, wait);
    }
}

static void find_runs(const struct life *life)
{
    spans_merge(life->delays);
    for (size_t i = 0; i < life->waits->len; i++) {
        struct wait *wait = &g_array_index(life->waits, struct wait, i);
        size_t next = spans_find(life->delays, wait->end_ns);
        const struct span *delay =
            next < life->delays->len ? &g_array_index(life->delays, struct span, next) : NULL;
        if (wait->stack)
            wait->run_ns = delay && delay->begin_ns <= wait->end_ns ? delay->end_ns : wait->end_ns;
    }
}

static bool has_triggered(const struct profile *profile, uint32_t thread, const struct cycle *cycle)
{
    const struct profile_target *target = profile_target_of(profile, thread);
    g_autoptr(GArray) all = profile_has_window(target) ? triggers_list(profile) : NULL;
    for (size_t i = 0; all && i < all->len; i++) {
        const struct trigger *trigger = &g_array_index(all, struct trigger, i);
        if (trigger->window == target && trigger->facts->kind == PB__TRIGGER_RULE__KIND__LATE &&
            trigger->facts->tid == profile_thread(profile, thread)->tid &&
            trigger->time_ns > cycle->begin_ns)
            return true;
    }
    return false;
}

// After its last regular wait, a thread is either stuck or has left its loop.
static bool is_stuck(const struct profile *profile, uint32_t thread, const struct cycle *cycle,
                     const GArray *waits)
{
    const struct profile_target *target = profile_target_of(profile, thread);
    const struct wait *last = &g_array_index(waits, struct wait, waits->len - 1);
    if (has_triggered(profile, thread, cycle))
        return true;
    bool is_new = true;
    for (size_t i = 0; i + 1 < waits->len; i++)
        is_new &= g_array_index(waits, struct wait, i).stack != last->stack;
    int64_t end_ns = profile_thread(profile, thread)->end_ns;
    if (target->facts->exited && !target->facts->stopped && cycle_ns(cycle) < THREAD_EXIT_NS)
        return false;
    if (sync_object_is_lock(profile, last->object) && last->end_ns + THREAD_EXIT_NS >= end_ns)
        return true;
    if (last->is_open && is_new &&
        (sync_object_is(profile, last->object, "Join") ||
         sync_object_is(profile, last->object, "Child Process") ||
         sync_object_is(profile, last->object, "Signal")))
        return false;
    return end_ns >= target->end_ns || (target->facts->exit_code && !target->facts->stopped);
}

static void list_cycles(const struct profile *profile, struct loop *loop, const GArray *regular,
                        const GArray *all)
{
    const struct profile_target *target = profile_target_of(profile, loop->thread);
    const Pb__Latency *facts = target->facts->latency;
    bool sees_runs = target->facts->threading->sees_wakers &&
                     (!loop->has_timer || (facts && facts->sees_timers));
    g_autoptr(GArray) sampled = spans_new();
    profile_add_run(sampled, target, true);
    for (size_t i = 0; i < regular->len; i++) {
        const struct wait *wait = &g_array_index(regular, struct wait, i);
        struct cycle cycle = {MAX(wait->due_ns, wait->begin_ns), 0, sees_runs ? wait->run_ns : -1,
                              .waker = wait->waker, .is_open = i + 1 == regular->len};
        int64_t life_end_ns = MIN(profile_thread(profile, loop->thread)->end_ns, target->end_ns);
        cycle.end_ns = MAX(cycle.is_open ? life_end_ns : wait[1].begin_ns, cycle.begin_ns);
        size_t stretch = spans_find(sampled, cycle.begin_ns);
        bool is_paused = stretch == sampled->len ||
                         g_array_index(sampled, struct span, stretch).end_ns < cycle.end_ns;
        cycle.follows_gap =
            i && (wait[-1].is_open || spans_find(sampled, wait[-1].due_ns) != stretch);
        cycle.is_unmeasured =
            is_paused || (cycle.is_open && !is_stuck(profile, loop->thread, &cycle, all));
        // A wait that only the thread's end has ended begins nothing.
        bool is_on_time =
            i && llabs(wait->due_ns - wait[-1].due_ns - loop->period_ns) < loop->period_ns / 5;
        bool is_ended = cycle.is_open && !wait->has_timer && cycle.is_unmeasured && !is_on_time &&
                        !sync_object_is(profile, wait->object, "Sleep");
        if (!wait->is_open && !is_ended)
            g_array_append_val(loop->cycles, cycle);
    }
}

// Of some of a thread's waits. Returns the span from the loop's first wait to its last.
static struct span find_among(const struct profile *profile, const struct life *life,
                              const GArray *some, struct loop *loop)
{
    struct regular_wait regular;
    if (!regular_wait_find(profile, loop->thread, some, &regular))
        return (struct span){0};
    g_autoptr(GArray) waits = regular.waits;
    loop->stack = regular.stack;
    loop->period_ns = regular.period_ns;
    loop->has_timer = regular.has_timer;
    for (size_t i = 0; i < waits->len && !loop->label; i++)
        if (g_array_index(waits, struct wait, i).stack == regular.stack)
            loop->label = g_array_index(waits, struct wait, i).object;
    list_cycles(profile, loop, waits, life->waits);
    if (loop->has_timer && loop->period_ns)
        catch_up_divide(loop, life->runs);
    return loop->cycles->len
               ? (struct span){g_array_index(waits, struct wait, 0).begin_ns,
                               g_array_index(waits, struct wait, waits->len - 1).end_ns}
               : (struct span){0};
}

// Adds the cycles of the steady loops that the thread has run before or after one that filled
// `taken`. A thread that is stuck after its loop may poll, which is no loop of its own.
static void add_other_loops(const struct profile *profile, const struct life *life,
                            const GArray *waits, struct loop *loop, struct span taken,
                            unsigned depth)
{
    for (int is_after = 0; is_after < 2 && depth < MAX_OTHER_DEPTH; is_after++) {
        if (is_after && !loop_cycle(loop, loop->cycles->len - 1)->is_unmeasured)
            return;
        g_autoptr(GArray) some = g_array_new(false, false, sizeof(struct wait));
        for (size_t i = 0; i < waits->len; i++) {
            const struct wait *wait = &g_array_index(waits, struct wait, i);
            if (is_after ? wait->begin_ns > taken.end_ns : wait->end_ns < taken.begin_ns)
                g_array_append_vals(some, wait, 1);
        }
        if (some->len < MIN_OTHER_CYCLES)
            continue;
        struct loop other = {loop->thread,
                             .cycles = g_array_new(false, false, sizeof(struct cycle))};
        struct span span = find_among(profile, life, some, &other);
        if (other.period_ns && other.cycles->len >= MIN_OTHER_CYCLES) {
            for (size_t i = 0; i < other.cycles->len; i++)
                loop_cycle(&other, i)->period_ns = other.period_ns;
            // The way from one loop to the next is no cycle.
            struct cycle *last = loop_cycle(&other, other.cycles->len - 1);
            last->is_unmeasured |= last->is_open && (!is_after || depth);
            add_other_loops(profile, life, some, &other, span, depth + 1);
            g_array_insert_vals(loop->cycles, is_after ? loop->cycles->len : 0, other.cycles->data,
                                other.cycles->len);
        }
        g_array_unref(other.cycles);
    }
}

// Each loop's last cycle has been taken to last until its thread ends.
static void end_at_next(struct loop *loop)
{
    for (size_t i = 0; i + 1 < loop->cycles->len; i++) {
        struct cycle *cycle = loop_cycle(loop, i);
        if (cycle->is_open)
            cycle->end_ns = MAX(MIN(cycle->end_ns, cycle[1].begin_ns), cycle->begin_ns);
    }
}

static bool find_by_waits(const struct profile *profile, const struct life *life, struct loop *loop)
{
    if (!life->waits || !profile_target_of(profile, loop->thread)->facts->threading)
        return false;
    g_array_sort(life->waits, wait_compare);
    find_runs(life);
    spans_merge(life->runs);
    struct span taken = find_among(profile, life, life->waits, loop);
    if (!loop->cycles->len)
        return false;
    add_other_loops(profile, life, life->waits, loop, taken, 0);
    end_at_next(loop);
    return true;
}

// Each thread's entries with the name that takes most of its time, of those that recur.
static GArray **list_annotations(const struct profile *profile, Pb__Journal__Kind kind)
{
    const GArray *entries = query_cache_journal(profile, kind);
    GArray **chosen = g_new0(GArray *, profile->threads->len);
    g_autofree double *most_ns = g_new0(double, profile->threads->len);
    g_autoptr(GHashTable) by_name =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, (GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        uint64_t key = (uint64_t)entry->thread << 32 | entry->label;
        GArray *own = g_hash_table_lookup(by_name, &key);
        if (!own)
            g_hash_table_insert(by_name, g_memdup2(&key, sizeof key),
                                own = g_array_new(false, false, sizeof *entry));
        g_array_append_vals(own, entry, 1);
    }
    GHashTableIter all;
    g_hash_table_iter_init(&all, by_name);
    for (GArray *own; g_hash_table_iter_next(&all, NULL, (void **)&own);) {
        uint32_t thread = g_array_index(own, struct profile_entry, 0).thread;
        double total_ns = 0;
        for (size_t i = 0; i < own->len; i++)
            total_ns += g_array_index(own, struct profile_entry, i).value;
        if (own->len < MIN_ANNOTATIONS || total_ns <= most_ns[thread])
            continue;
        most_ns[thread] = total_ns;
        g_clear_pointer(&chosen[thread], g_array_unref);
        chosen[thread] = g_array_ref(own);
    }
    return chosen;
}

static bool find_by_annotations(const GArray *entries, struct loop *loop)
{
    g_autoptr(GArray) begins = distribution_new(), lengths = distribution_new();
    for (size_t i = 0; entries && i < entries->len; i++) {
        const struct profile_entry *entry = &g_array_index(entries, struct profile_entry, i);
        struct cycle cycle = {entry->time_ns, entry->time_ns + entry->value, .run_ns = -1};
        g_array_append_val(loop->cycles, cycle);
        distribution_add(begins, cycle.begin_ns);
        distribution_add(lengths, entry->value);
        loop->label = entry->label;
    }
    // Where each follows the last at once, nothing but their own length sets the pace.
    int64_t period_ns = distribution_period_ns(begins);
    loop->period_ns =
        distribution_at(distribution_sort(lengths), 50) < period_ns / 10 * 9 ? period_ns : 0;
    return entries;
}

static bool sleeps_over_a_period(const struct loop *loop, size_t number)
{
    return number + 1 < loop->cycles->len &&
           loop_cycle(loop, number + 1)->begin_ns - loop_cycle(loop, number)->end_ns >
               (loop_cycle(loop, number)->period_ns ?: loop->period_ns) / 5 * 6;
}

// A loop that is behind sleeps for less than a period. One that asks for more three times in a row
// has changed its rate.
static bool has_slower_rate(const struct loop *loop, size_t number)
{
    size_t count = 0;
    for (size_t i = number - MIN(number, 2); i <= number + 2 && count < 3; i++)
        count = sleeps_over_a_period(loop, i) ? count + 1 : 0;
    return loop->has_timer && loop->period_ns && count == 3;
}

static void judge(const struct profile *profile, struct loop *loop, int64_t deadline_ns)
{
    const Pb__Latency *facts = profile_target_of(profile, loop->thread)->facts->latency;
    g_autoptr(GArray) lengths = distribution_new();
    for (size_t i = 0; i < loop->cycles->len; i++)
        if (!loop_cycle(loop, i)->is_unmeasured && !loop_cycle(loop, i)->is_open)
            distribution_add(lengths, cycle_ns(loop_cycle(loop, i)));
    int64_t usual_ns = loop->usual_ns = MAX(distribution_at(distribution_sort(lengths), 50), 0);
    double high_ns = MAX(distribution_at(lengths, 90), 0);
    double far_ns = MAX(high_ns + SPREADS * (high_ns - usual_ns),
                        (double)usual_ns + MAX(usual_ns, MIN_EXCESS_NS));
    deadline_ns = deadline_ns ?: facts ? (int64_t)MIN(facts->deadline_ns, INT64_MAX) : 0;
    deadline_ns = deadline_ns ?: profile_thread(profile, loop->thread)->deadline_ns;
    loop->limit_ns = deadline_ns ?: loop->period_ns ?: (int64_t)MIN(far_ns, 0x1p62);
    for (size_t i = 0; i < loop->cycles->len; i++) {
        struct cycle *cycle = loop_cycle(loop, i);
        cycle->limit_ns = deadline_ns ?: cycle->period_ns ?: loop->limit_ns;
        cycle->period_ns = cycle->period_ns ?: loop->period_ns;
        cycle->is_late = !cycle->is_unmeasured && cycle_ns(cycle) > cycle->limit_ns &&
                         (deadline_ns || !has_slower_rate(loop, i));
        cycle->is_unmeasured |= cycle->is_open && !cycle->is_late;
    }
}

static void clear_loop(void *loop)
{
    g_array_unref(((struct loop *)loop)->cycles);
}

GArray *loops_find(const struct profile *profile, int64_t deadline_ns)
{
    GArray *loops = g_array_new(false, false, sizeof(struct loop));
    g_array_set_clear_func(loops, clear_loop);
    g_autofree struct life *lives = g_new0(struct life, profile->threads->len);
    g_autofree GArray **frames = list_annotations(profile, PB__JOURNAL__KIND__FRAME),
                      **tasks = list_annotations(profile, PB__JOURNAL__KIND__TASK);
    read_lives(profile, lives);
    for (uint32_t thread = 0; thread < profile->threads->len; thread++) {
        const struct profile_process *process = profile_process_of(profile, thread);
        struct loop loop = {thread, .cycles = g_array_new(false, false, sizeof(struct cycle))};
        if (!process->is_bystander && !process->is_kernel &&
            (find_by_annotations(frames[thread], &loop) ||
             find_by_waits(profile, &lives[thread], &loop) ||
             find_by_annotations(tasks[thread], &loop))) {
            judge(profile, &loop, deadline_ns);
            g_array_append_val(loops, loop);
        } else {
            clear_loop(&loop);
        }
        g_clear_pointer(&lives[thread].waits, g_array_unref);
        g_clear_pointer(&lives[thread].delays, g_array_unref);
        g_clear_pointer(&lives[thread].runs, g_array_unref);
        g_clear_pointer(&frames[thread], g_array_unref);
        g_clear_pointer(&tasks[thread], g_array_unref);
    }
    return loops;
}
