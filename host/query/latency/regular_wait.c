#include "host/query/latency/regular_wait.h"

#include "host/base/pair_map.h"
#include "host/query/latency/distribution.h"
#include "host/query/latency/sleep_calls.h"

enum {
    // How often a thread must wait in one place for that to be a loop.
    MIN_TIMED_WAITS = 4,
    MIN_STEADY_WAITS = 8,
    MIN_UNSTEADY_WAITS = 20,
    // Without a timer, anything faster is two threads that take turns.
    MIN_EVENT_PERIOD_NS = 500000,
    GRID_NS = 3000,
    SAME_SLEEP_NS = 200000, // by which sleeps of one length can seem to differ
    GRID_STRIDE = 64,
    MAX_OFF_GRID = 64, // waits in a row
    // Where stacks come from polling, that of a shorter wait may be another's.
    SURELY_SEEN_NS = 10000000,
};

// The waits at one place in the code.
struct site {
    GArray *waits;
    uint32_t stack;
    int64_t usual_ns, period_ns;
    bool has_timer, is_on_grid;
    bool has_gaps;    // in its grid, after which it has caught up
    bool only_yields; // it asks for next to no time, so nothing but its own work sets its pace
};

// Go's threads wait there for any goroutine, and so say nothing of one goroutine's loop.
static bool is_in_go_scheduler(const struct profile *profile, uint32_t stack)
{
    return g_str_has_prefix(wait_function_at(profile, stack), "runtime.");
}

// A writer that waits for a program to empty a pipe or a socket is ahead of it, by a whole buffer.
static bool waits_for_reader(const struct profile *profile, const struct wait *wait)
{
    return wait->waker && !profile_process_of(profile, wait->waker - 1)->is_kernel &&
           sync_object_is(profile, wait->object, "I/O") &&
           strstr(wait_function_at(profile, wait->stack), "write");
}

static bool can_be_regular(const struct profile *profile, const struct wait *wait)
{
    static const char *const others[] = {"Page Fault", "Stop", "Join", "Child Process", NULL};
    return wait->stack && !profile_is_unsampled(profile, wait->stack) &&
           !is_in_go_scheduler(profile, wait->stack) && !waits_for_reader(profile, wait) &&
           !sync_object_is_lock(profile, wait->object) &&
           !g_str_has_suffix(profile_label(profile, wait->object)->name, PLACE_PROBE) &&
           !g_strv_contains(others, profile_label(profile, wait->object)->detail);
}

// A compiler may copy a call, and a library may have several ways to one system call, so an address
// counts only where there is no line. But that inside a condition variable's wait tells it from the
// wait for its mutex.
static uint64_t hash_place(const struct profile *profile, const struct wait *wait,
                           bool by_addresses, uint32_t depth)
{
    uint64_t hash = (uintptr_t)profile_label(profile, wait->object)->detail + wait->is_forced;
    bool keeps_addr = sync_object_is(profile, wait->object, "Condition Variable");
    for (uint32_t stack = wait->stack; stack && depth--;
         stack = profile_stack(profile, stack)->caller) {
        const struct profile_location *location =
            profile_location(profile, profile_stack(profile, stack)->location);
        for (uint32_t i = 0; i < location->frame_count; i++) {
            const struct profile_frame *frame = profile_frame(profile, location->first_frame + i);
            bool is_system = profile_function(profile, frame->function)->is_system;
            uint64_t place = keeps_addr ? frame->addr : is_system ? 0 : frame->line ?: by_addresses * frame->addr;
            hash = (hash * 31 + frame->function) * UINT64_C(0x9e3779b97f4a7c15) + place;
        }
        keeps_addr = false;
    }
    return hash;
}

static void clear_site(void *site)
{
    g_array_unref(((struct site *)site)->waits);
}

static GArray *list_sites(const struct profile *profile, const GArray *waits)
{
    GArray *sites = g_array_sized_new(false, false, sizeof(struct site), 1);
    g_array_set_clear_func(sites, clear_site);
    struct pair_map by_stack = {0}, by_place = {0};
    for (size_t i = 0; i < waits->len; i++) {
        const struct wait *wait = WAIT(waits, i);
        bool added;
        uint32_t *row = pair_map_slot(
            &by_stack, wait->stack, 2 * (uint64_t)wait->object + wait->is_forced, &added); // plus 1
        *row = added ? 0 : *row;
        if (added && can_be_regular(profile, wait)) {
            uint32_t *shared =
                pair_map_slot(&by_place, hash_place(profile, wait, true, UINT32_MAX), 0, &added);
            struct site site = {.stack = wait->stack};
            site.waits = added ? g_array_new(false, false, sizeof *wait) : NULL;
            *row = *shared = added ? g_array_append_val(sites, site)->len : *shared;
        }
        if (*row)
            g_array_append_vals(g_array_index(sites, struct site, *row - 1).waits, wait, 1);
    }
    for (size_t i = 0; i < sites->len; i++) {
        GArray *own = g_array_index(sites, struct site, i).waits;
        if (sleep_calls_are_a_scripts(profile, WAIT(own, 0)))
            sleep_calls_keep_regular(own);
    }
    pair_map_release(&by_stack);
    pair_map_release(&by_place);
    return sites;
}

// Very short cycles can all be equal by chance, but the errors then add up.
static bool stays_on_grid(const GArray *dues)
{
    g_autoptr(GArray) some = distribution_new();
    for (size_t i = 0; i < dues->len; i += GRID_STRIDE)
        distribution_add(some, g_array_index(dues, int64_t, i));
    return some->len >= MIN_STEADY_WAITS && distribution_step_ns(some, 0, GRID_NS);
}

static int64_t span_ns(const struct site *site)
{
    return WAIT(site->waits, site->waits->len - 1)->end_ns - WAIT(site->waits, 0)->begin_ns;
}

// A loop that often stalls blocks only once it has caught up, and then for what is left of a
// period. Retries within a longer loop ask for no less after a gap than at other times.
static int64_t find_gapped_period(const struct site *site, const GArray *dues)
{
    int64_t period_ns = dues->len >= MIN_STEADY_WAITS ? distribution_gapped_step_ns(dues) : 0;
    if (!period_ns || span_ns(site) < 1.25 * period_ns * dues->len)
        return 0;
    g_autoptr(GArray) usual = distribution_new(), after_gaps = distribution_new();
    for (size_t i = 1; i < site->waits->len; i++) {
        const struct wait *wait = WAIT(site->waits, i);
        distribution_add(wait->due_ns - wait[-1].due_ns > 1.5 * period_ns ? after_gaps : usual,
                         wait->due_ns - wait->begin_ns);
    }
    int64_t less_ns = distribution_at(distribution_sort(usual), 50) -
                      distribution_at(distribution_sort(after_gaps), 50);
    return after_gaps->len && less_ns > SAME_SLEEP_NS ? period_ns : 0;
}

static void measure(const struct profile *profile, struct site *site)
{
    g_autoptr(GArray) lengths = distribution_new(), dues = distribution_new();
    size_t timed = 0, yields = 0;
    for (size_t i = 0; i < site->waits->len; i++) {
        const struct wait *wait = WAIT(site->waits, i);
        distribution_add(lengths, wait->end_ns - wait->begin_ns);
        if (!wait->is_open)
            distribution_add(dues, wait->due_ns);
        // One that was due long before it began is behind.
        yields += wait_is_yield(wait) && wait->begin_ns - wait->due_ns < YIELD_NS;
        timed += wait->has_timer || sync_object_is(profile, wait->object, "Sleep");
    }
    site->usual_ns = distribution_at(distribution_sort(lengths), 50);
    site->has_timer = 2 * timed > site->waits->len;
    site->period_ns = distribution_period_ns(dues);
    if (dues->len < (site->has_timer ? MIN_TIMED_WAITS : MIN_STEADY_WAITS) ||
        (!site->has_timer &&
         (site->period_ns < MIN_EVENT_PERIOD_NS || site->usual_ns < site->period_ns / 10)))
        site->period_ns = 0;
    site->is_on_grid = site->has_timer && site->period_ns && distribution_step_ns(dues, 0, GRID_NS);
    int64_t gapped_ns = site->has_timer ? find_gapped_period(site, dues) : 0;
    if ((site->has_gaps = gapped_ns)) {
        site->period_ns = site->is_on_grid ? site->period_ns : gapped_ns;
        site->is_on_grid = true;
    }
    if ((site->only_yields = 2 * yields > site->waits->len && !stays_on_grid(dues)))
        site->period_ns = site->is_on_grid = 0;
}

// A stall must not make its own wait the regular one, so each counts with the usual length.
static double score(const struct site *site)
{
    return (double)site->usual_ns * site->waits->len;
}

static bool is_loop(const struct site *site)
{
    if (site->period_ns)
        return true;
    double waited_ns = 0;
    for (size_t i = 0; i < site->waits->len; i++)
        waited_ns += WAIT(site->waits, i)->end_ns - WAIT(site->waits, i)->begin_ns;
    return site->waits->len >= MIN_UNSTEADY_WAITS &&
           (site->only_yields || 2 * waited_ns >= span_ns(site));
}

static bool overlap(const struct site *a, const struct site *b)
{
    return WAIT(a->waits, 0)->begin_ns < WAIT(b->waits, b->waits->len - 1)->end_ns &&
           WAIT(b->waits, 0)->begin_ns < WAIT(a->waits, a->waits->len - 1)->end_ns;
}

// Of loops that follow each other, as a start-up's polling and the real one, that with most cycles.
// Within one, the longest wait.
static bool outranks(const struct site *site, const struct site *other)
{
    return site->only_yields != other->only_yields ? other->only_yields
           : overlap(site, other)                  ? score(site) > score(other)
                                                   : site->waits->len > other->waits->len;
}

// The first in rank, unless another wait keeps its loop on a grid of time all along.
static struct site *choose(const struct profile *profile, GArray *sites)
{
    struct site *all = (struct site *)(void *)sites->data, *longest = NULL, *on_grid = NULL;
    for (struct site *site = all; site < all + sites->len; site++) {
        measure(profile, site);
        if (is_loop(site) && (!longest || outranks(site, longest)))
            longest = site;
    }
    for (struct site *site = all; longest && site < all + sites->len; site++)
        if (site->is_on_grid && overlap(site, longest) &&
            2 * site->waits->len >= longest->waits->len / 8 &&
            (2.0 * site->period_ns * site->waits->len >= span_ns(longest) ||
             (site->has_gaps && 2 * span_ns(site) >= span_ns(longest))) &&
            (!on_grid ||
             (site->has_gaps != on_grid->has_gaps ? site->has_gaps : score(site) > score(on_grid))))
            on_grid = site;
    return on_grid ?: longest;
}

// The innermost frame of Python's interpreter, or NULL.
static const struct profile_frame *frame_in_python(const struct profile *profile, uint32_t stack)
{
    for (; stack; stack = profile_stack(profile, stack)->caller) {
        const struct profile_frame *frame = profile_frame(
            profile,
            profile_location(profile, profile_stack(profile, stack)->location)->first_frame);
        const char *module = profile_module(profile, frame->module)->name;
        if (g_str_has_prefix(module, "python") || g_str_has_prefix(module, "libpython"))
            return frame;
    }
    return NULL;
}

// Python makes a call in another way, and so with another stack, once it has made it a few times.
// Returns those of another site's waits that are the same call's.
static GArray *list_warm_up(const struct profile *profile, const struct site *site,
                            const struct site *other)
{
    const struct profile_frame *own = frame_in_python(profile, site->stack),
                               *others = frame_in_python(profile, other->stack);
    struct site outside = {g_array_new(false, false, sizeof(struct wait)), .stack = 0};
    int64_t margin_ns = site->period_ns / 100 * STEADY_PERCENT;
    for (size_t i = 0; own && others && own->function == others->function && i < other->waits->len;
         i++) {
        const struct wait *wait = WAIT(other->waits, i);
        if ((wait->end_ns < WAIT(site->waits, 0)->begin_ns ||
             wait->begin_ns > WAIT(site->waits, site->waits->len - 1)->end_ns) &&
            wait->due_ns - wait->begin_ns < site->period_ns + margin_ns)
            g_array_append_vals(outside.waits, wait, 1);
    }
    measure(profile, &outside);
    if (!outside.period_ns || llabs(outside.period_ns - site->period_ns) > margin_ns)
        g_array_set_size(outside.waits, 0);
    return outside.waits;
}

// Whether other code has taken over the site's timer, without a break.
static bool keeps_timer(const struct site *site, const struct site *other)
{
    if (!site->is_on_grid || !other->is_on_grid ||
        llabs(other->period_ns - site->period_ns) > GRID_NS)
        return false;
    int64_t first_ns = WAIT(other->waits, 0)->due_ns;
    size_t next = 0;
    while (next < site->waits->len && WAIT(site->waits, next)->due_ns < first_ns)
        next++;
    return next &&
           llabs(first_ns - WAIT(site->waits, next - 1)->due_ns - site->period_ns) <= GRID_NS;
}

// Whether one site's stack is the other's, cut short. It must reach the program's own code.
static bool is_cut_from(const struct profile *profile, const struct site *cut,
                        const struct site *whole)
{
    bool has_own_code = false;
    uint32_t stack = cut->stack, depth = 0;
    for (; profile_stack(profile, stack)->caller;
         stack = profile_stack(profile, stack)->caller, depth++)
        has_own_code |= !profile_function_at(profile, stack)->is_system;
    return has_own_code &&
           g_str_equal(profile_function_at(profile, stack)->name, FUNCTION_TRUNCATED) &&
           hash_place(profile, WAIT(cut->waits, 0), true, depth) ==
               hash_place(profile, WAIT(whole->waits, 0), true, depth);
}

// One loop can wait with several stacks.
static void join_sites(const struct profile *profile, GArray *sites, struct site *site)
{
    for (size_t i = 0; site && i < sites->len; i++) {
        const struct site *other = &g_array_index(sites, struct site, i);
        if (other == site)
            continue;
        // A stall can sleep through the same helper function, but for another time.
        bool is_as_long =
            other->usual_ns >= site->usual_ns / 2 &&
            other->usual_ns <= MAX(site->period_ns, site->usual_ns) / 100 * (100 + STEADY_PERCENT);
        bool is_same = keeps_timer(site, other) ||
                       (is_as_long &&
                        (is_cut_from(profile, other, site) || is_cut_from(profile, site, other)));
        g_autoptr(GArray) more = is_same           ? g_array_ref(other->waits)
                                 : site->period_ns ? list_warm_up(profile, site, other)
                                                   : NULL;
        if (more && more->len)
            g_array_sort(g_array_append_vals(site->waits, more->data, more->len), wait_compare);
    }
}

// Whether a wait that is not known to be at the site takes the place of one there.
static bool stands_in(const struct profile *profile, const struct site *site,
                      const struct wait *wait, const struct wait *last)
{
    int64_t length_ns = wait->end_ns - wait->begin_ns;
    int64_t step_ns = last ? wait->due_ns - last->due_ns : site->period_ns;
    // The kernel's own waits at a thread's exit have no stack either.
    if (wait->stack && profile_is_unsampled(profile, wait->stack))
        return wait->is_forced == WAIT(site->waits, 0)->is_forced &&
               step_ns >= site->period_ns / 100 * (100 - STEADY_PERCENT) &&
               (site->has_timer && WAIT(site->waits, 0)->has_timer
                    ? wait->has_timer
                    : length_ns >= site->usual_ns / 2);
    if (!last || !site->period_ns || !site->has_timer || !wait->has_timer)
        return false;
    int64_t margin_ns = site->period_ns / 50 + GRID_NS;
    if (wait->stack)
        return llabs(step_ns - site->period_ns) <= margin_ns &&
               hash_place(profile, wait, false, UINT32_MAX) ==
                   hash_place(profile, WAIT(site->waits, 0), false, UINT32_MAX);
    // A signal's handler runs wherever the thread is, and its timer is then started again.
    const char *call = wait_function_at(profile, site->stack);
    return step_ns > margin_ns && (step_ns + margin_ns) % site->period_ns <= 2 * margin_ns &&
           !strstr(call, "pause") && !strstr(call, "sigsuspend");
}

// One that a signal has cut short is not on the grid, nor are those whose wake-ups went unrecorded.
static struct wait *last_on_grid(const GArray *regular)
{
    for (size_t back = 1; back <= MIN(regular->len, MAX_OFF_GRID); back++)
        if (WAIT(regular, regular->len - back)->has_timer)
            return WAIT(regular, regular->len - back);
    return WAIT(regular, regular->len - 1);
}

// The site's own waits, and those that stand in for one.
static GArray *gather(const struct profile *profile, const struct site *site, const GArray *waits,
                      bool is_estimated)
{
    GArray *regular = g_array_new(false, false, sizeof(struct wait));
    for (size_t i = 0, next = 0; i < waits->len; i++) {
        const struct wait *wait = WAIT(waits, i);
        struct wait *last = regular->len ? WAIT(regular, regular->len - 1) : NULL;
        // With PREEMPT_RT, the timer that has ended a wait may show only once its thread runs.
        if (last && !last->has_timer && !wait->stack && wait->due_ns <= last->end_ns &&
            last->end_ns - wait->due_ns <= site->period_ns / 10) {
            last->due_ns = wait->due_ns;
            last->has_timer = true;
            continue;
        }
        if (last && !wait->stack)
            last = last_on_grid(regular);
        bool is_own = next < site->waits->len && wait->stack &&
                      WAIT(site->waits, next)->begin_ns == wait->begin_ns &&
                      WAIT(site->waits, next)->end_ns == wait->end_ns;
        next += is_own;
        int64_t length_ns = wait->end_ns - wait->begin_ns;
        if (is_estimated && length_ns < SURELY_SEEN_NS)
            is_own = length_ns >= site->usual_ns / 2;
        // It found its timer due, and blocked all the same until the interrupt came.
        if (is_own && last && !last->stack &&
            llabs(last->due_ns - wait->due_ns) <= site->period_ns / 10)
            *last = *wait;
        else if (is_own || stands_in(profile, site, wait, last))
            g_array_append_vals(regular, wait, 1);
    }
    return regular;
}

// A loop that is always behind has only its timers to show for itself.
static struct site list_passes(const struct profile *profile, const GArray *waits)
{
    struct site site = {g_array_new(false, false, sizeof(struct wait)), .stack = 0};
    for (size_t i = 0; i < waits->len; i++)
        if (!WAIT(waits, i)->stack &&
            (!site.waits->len ||
             WAIT(waits, i)->due_ns > WAIT(site.waits, site.waits->len - 1)->due_ns + GRID_NS))
            g_array_append_vals(site.waits, WAIT(waits, i), 1);
    measure(profile, &site);
    return site;
}

static bool is_on_grid(const struct site *passes, size_t index, int64_t due_ns)
{
    int64_t distance_ns = llabs(due_ns - WAIT(passes->waits, index)->due_ns);
    return (distance_ns + GRID_NS) % passes->period_ns <= 2 * GRID_NS;
}

// Whether the site blocks only at every so many of the times that have passed.
static bool fills_gaps(const struct site *passes, const struct site *site)
{
    return site->is_on_grid && site->period_ns > passes->period_ns + GRID_NS &&
           passes->waits->len > site->waits->len && overlap(passes, site) &&
           is_on_grid(passes, 0, WAIT(site->waits, 0)->due_ns);
}

// With the few waits in which such a loop has blocked, and without the timers that the kernel has
// started for itself during a call. The grid often begins just as the start-up's last wait ends, so
// those at `start_up` are none of them.
static GArray *gather_on_grid(const GArray *waits, const struct site *passes, uint32_t start_up)
{
    GArray *regular = g_array_new(false, false, sizeof(struct wait));
    for (size_t i = 0, next = 0; i < waits->len; i++) {
        const struct wait *wait = WAIT(waits, i);
        while (next + 1 < passes->waits->len && WAIT(passes->waits, next)->due_ns < wait->due_ns)
            next++;
        bool fits = wait->stack && is_on_grid(passes, next, wait->due_ns);
        fits |= next && is_on_grid(passes, next - 1, wait->due_ns);
        fits |= next + 1 < passes->waits->len && is_on_grid(passes, next + 1, wait->due_ns);
        if (wait->has_timer && fits && (!start_up || wait->stack != start_up) &&
            (!regular->len || wait->due_ns > WAIT(regular, regular->len - 1)->due_ns + GRID_NS))
            g_array_append_vals(regular, wait, 1);
    }
    return regular;
}

// Where stacks are estimates, a thread whose waits all have one place still has them right.
static bool has_estimates(const struct profile *profile, uint32_t thread, const GArray *sites)
{
    size_t used = 0;
    for (size_t i = 0; i < sites->len; i++)
        used += g_array_index(sites, struct site, i).waits->len >= MIN_TIMED_WAITS;
    const Pb__Threading *facts = profile_target_of(profile, thread)->facts->threading;
    return facts && facts->source && used > 1;
}

// The next wait with a timer after `first`, which has one, if that is on the same grid. Otherwise
// 0.
static size_t next_on_grid(const struct regular_wait *regular, size_t first)
{
    size_t next = first + 1;
    while (next < regular->waits->len && !WAIT(regular->waits, next)->has_timer)
        next++;
    int64_t due_ns =
        WAIT(regular->waits, first)->due_ns + (int64_t)(next - first) * regular->period_ns;
    return next < regular->waits->len &&
                   llabs(WAIT(regular->waits, next)->due_ns - due_ns) < regular->period_ns / 50
               ? next
               : 0;
}

// A sleep without a wake-up has still been due when either kind of loop would have asked for. If
// the one before it was a guess too, only a delay of half a period is sure, unless the loop is
// known to have kept to its grid.
static void guess_dues(const struct regular_wait *regular)
{
    g_autoptr(GArray) lengths = distribution_new();
    struct wait *waits = (struct wait *)(void *)regular->waits->data;
    for (size_t i = 0; i < regular->waits->len; i++)
        distribution_add(lengths, waits[i].due_ns - waits[i].begin_ns);
    int64_t usual_ns = distribution_at(distribution_sort(lengths), 50);
    for (size_t i = 1, grid_end = 0; i < regular->waits->len; i++) {
        if (waits[i - 1].has_timer)
            grid_end = next_on_grid(regular, i - 1);
        int64_t due_ns = MAX(waits[i - 1].due_ns + regular->period_ns,
                             waits[i].begin_ns + (i < grid_end ? 0 : usual_ns));
        int64_t margin_ns = waits[i - 1].has_timer || i < grid_end ? 0 : regular->period_ns / 2;
        if (waits[i].is_unheard && !waits[i].has_timer && waits[i].end_ns - due_ns > margin_ns) {
            waits[i].due_ns = due_ns;
            waits[i].run_ns = waits[i].end_ns;
        }
    }
}

bool regular_wait_find(const struct profile *profile, uint32_t thread, const GArray *waits,
                       struct regular_wait *found)
{
    g_autoptr(GArray) sites = list_sites(profile, waits);
    struct site *site = choose(profile, sites), passes = list_passes(profile, waits);
    g_autoptr(GArray) passed = passes.waits;
    join_sites(profile, sites, site);
    // The loop that blocks may be only that of the start-up.
    uint32_t start_up = site ? WAIT(site->waits, site->waits->len - 1)->stack : 0;
    if (site && passes.is_on_grid && passed->len > site->waits->len &&
        WAIT(passed, passed->len / 2)->begin_ns > WAIT(site->waits, site->waits->len - 1)->end_ns &&
        llabs(site->period_ns - passes.period_ns) > GRID_NS)
        site = NULL;
    bool is_behind = passes.is_on_grid && passed->len >= MIN_STEADY_WAITS &&
                     (!site || (!site->period_ns && site->has_timer) || fills_gaps(&passes, site));
    if (!site && !is_behind)
        return false;
    if (!site) {
        *found = (struct regular_wait){gather_on_grid(waits, &passes, start_up), passes.period_ns,
                                       0, true};
        return true;
    }
    site->period_ns = is_behind ? passes.period_ns : site->period_ns;
    bool is_estimated = has_estimates(profile, thread, sites);
    struct site whole = {gather(profile, site, waits, is_estimated), .stack = site->stack};
    measure(profile, &whole);
    // An estimate may have taken a wait of the start-up for the loop's.
    size_t first = 0;
    while (is_estimated && whole.period_ns && first + 1 < whole.waits->len &&
           WAIT(whole.waits, first)->end_ns - WAIT(whole.waits, first)->begin_ns < SURELY_SEEN_NS &&
           llabs(WAIT(whole.waits, first + 1)->due_ns - WAIT(whole.waits, first)->due_ns -
                 whole.period_ns) > whole.period_ns / 100 * STEADY_PERCENT)
        first++;
    g_array_remove_range(whole.waits, 0, first);
    *found = (struct regular_wait){whole.waits,
                                   is_estimated ? whole.period_ns : site->period_ns ?: whole.period_ns,
                                   site->stack, site->has_timer};
    if (found->has_timer && found->period_ns)
        guess_dues(found);
    return true;
}
