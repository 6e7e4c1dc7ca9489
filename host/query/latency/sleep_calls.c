#include "host/query/latency/sleep_calls.h"

#include "host/query/latency/distribution.h"

enum {
    MIN_SLEEPS = 4,
    MAX_CALLS = 4,     // with a constant length, in each cycle
    SLACK_NS = 100000, // between a script's look at the clock and the start of its timer
    // So many other sleeps in a row are the loop's own, at a new rate.
    MIN_SLOWER_SLEEPS = 3,
    MIN_FASTER_SLEEPS = 20,
    MAX_UNHEARD = 16, // in a row
};

struct rhythm {
    int64_t usual_ns;  // that the regular sleep asks for
    int64_t period_ns; // 0 unless the loop is steady
};

static const char *const interpreters[] = {"_PyEval_EvalFrameDefault", "Perl_runops_standard",
                                           "lua_pcallk", "lua_pcall", NULL};

bool sleep_calls_are_a_scripts(const struct profile *profile, const struct wait *wait)
{
    // Python before 3.11 sleeps in select.
    bool sleeps = sync_object_is(profile, wait->object, "Sleep") ||
                  strstr(wait_function_at(profile, wait->stack), "select");
    for (uint32_t stack = wait->stack; stack; stack = profile_stack(profile, stack)->caller) {
        const struct profile_location *location =
            profile_location(profile, profile_stack(profile, stack)->location);
        const struct profile_frame *outermost =
            profile_frame(profile, location->first_frame + location->frame_count - 1);
        const char *name = profile_function(profile, outermost->function)->name;
        if (g_str_equal(name, "JVM_Sleep") || (sleeps && g_strv_contains(interpreters, name)))
            return true;
    }
    return false;
}

static int64_t asked_ns(const struct wait *wait)
{
    return wait->due_ns - wait->begin_ns;
}

static bool is_same(int64_t time_ns, int64_t other_ns)
{
    return llabs(time_ns - other_ns) <= other_ns / 100 + SLACK_NS;
}

// Sorted.
static GArray *list_lengths(const GArray *waits)
{
    GArray *lengths = distribution_new();
    for (size_t i = 0; i < waits->len; i++)
        distribution_add(lengths, asked_ns(WAIT(waits, i)));
    return distribution_sort(lengths);
}

static struct rhythm measure(const GArray *waits)
{
    g_autoptr(GArray) lengths = list_lengths(waits), dues = distribution_new();
    for (size_t i = 0; i < waits->len; i++)
        distribution_add(dues, WAIT(waits, i)->due_ns);
    int64_t period_ns = distribution_period_ns(dues);
    // Several short sleeps in each cycle would otherwise pass for the loop.
    bool fits = distribution_at(lengths, 100 - 100 / (2 * MAX_CALLS)) <= period_ns / 5 * 6;
    return (struct rhythm){distribution_at(lengths, 50), fits ? period_ns : 0};
}

// The shortest length that could be asked for once in every cycle, or 0.
static int64_t find_constant_ns(const GArray *waits)
{
    g_autoptr(GArray) lengths = list_lengths(waits);
    const int64_t *all = (int64_t *)(void *)lengths->data;
    size_t count = MAX(lengths->len / (MAX_CALLS + 2), MIN_SLEEPS);
    for (size_t i = 0; i + count <= lengths->len; i++)
        if (is_same(all[i + count - 1], all[i]))
            return all[i + count / 2];
    return 0;
}

static GArray *list_timed(const GArray *waits, int64_t but_ns)
{
    GArray *some = g_array_new(false, false, sizeof(struct wait));
    for (size_t i = 0; i < waits->len; i++)
        if (WAIT(waits, i)->has_timer && !wait_is_yield(WAIT(waits, i)) &&
            !(but_ns && is_same(asked_ns(WAIT(waits, i)), but_ns)))
            g_array_append_vals(some, WAIT(waits, i), 1);
    return some;
}

// A loop counts its period from when it was due, or from when it ran.
static bool follows(const struct wait *wait, const struct wait *last, int64_t period_ns)
{
    return last && period_ns &&
           (is_same(wait->due_ns - last->due_ns, period_ns) ||
            is_same(wait->due_ns - last->run_ns, period_ns));
}

// Whether it is on the grid of the sleeps that are `kept`, of which the last may have no record of
// when they were due.
static bool follows_kept(const GArray *waits, size_t kept, const struct wait *wait,
                         int64_t period_ns)
{
    size_t back = 1;
    while (back < MIN(kept, MAX_UNHEARD) && WAIT(waits, kept - back)->is_unheard)
        back++;
    return kept && (follows(wait, WAIT(waits, kept - 1), period_ns) ||
                    (period_ns && is_same(wait->due_ns - WAIT(waits, kept - back)->due_ns -
                                              (int64_t)(back - 1) * period_ns,
                                          period_ns)));
}

// Among lengths that are random or adapt to something, an odd one says nothing.
static bool is_exact(const GArray *waits, struct rhythm rhythm)
{
    size_t count = 0;
    for (size_t i = 1; i < waits->len; i++)
        count += is_same(asked_ns(WAIT(waits, i)), rhythm.usual_ns) ||
                 follows(WAIT(waits, i), WAIT(waits, i - 1), rhythm.period_ns);
    return waits->len >= MIN_SLEEPS && 3 * count >= 2 * (waits->len - 1);
}

// Leaves out sleeps of constant lengths, the shortest first, until the rest is a steady loop.
// Returns how many lengths that took, or -1 if the sleeps have no rhythm.
static int find_rhythm(const GArray *waits, struct rhythm *rhythm, int64_t constants_ns[MAX_CALLS])
{
    g_autoptr(GArray) all = list_timed(waits, 0), rest = g_array_ref(all);
    for (int count = 0;; count++) {
        *rhythm = measure(rest);
        if (rhythm->period_ns && is_exact(rest, *rhythm))
            return count;
        if (count == MAX_CALLS || !(constants_ns[count] = find_constant_ns(rest)))
            break;
        g_autoptr(GArray) before = rest;
        rest = list_timed(before, constants_ns[count]);
    }
    *rhythm = measure(all);
    return is_exact(all, *rhythm) ? 0 : -1;
}

static bool is_regular(const struct wait *wait, const struct wait *last, struct rhythm rhythm)
{
    int64_t length_ns = asked_ns(wait), longest_ns = MAX(rhythm.usual_ns, rhythm.period_ns);
    if (!wait->has_timer && wait->is_open)
        return length_ns < 2 * longest_ns;
    if (!wait->has_timer && length_ns >= rhythm.usual_ns / 2)
        return true;
    // A short one without a record of its wake-up has about the length that it asked for.
    if (!wait->has_timer && !wait->is_unheard)
        return false;
    if (llabs(length_ns - rhythm.usual_ns) <= rhythm.usual_ns / 5)
        return true;
    // After a stall, a loop sleeps for whatever brings it back to its rhythm.
    bool is_behind = last ? wait->begin_ns > last->due_ns + rhythm.period_ns : !wait_is_yield(wait);
    return is_behind && length_ns <= rhythm.period_ns;
}

// How many sleeps from `first` on are the loop's own at another rate, or 0.
static size_t count_at_new_rate(const GArray *waits, size_t first, struct rhythm rhythm)
{
    int64_t length_ns = asked_ns(WAIT(waits, first));
    size_t count = 0;
    while (first + count < waits->len &&
           llabs(asked_ns(WAIT(waits, first + count)) - length_ns) <= length_ns / 5)
        count++;
    return count >= (length_ns > rhythm.usual_ns ? MIN_SLOWER_SLEEPS : MIN_FASTER_SLEEPS) ? count
                                                                                          : 0;
}

void sleep_calls_keep_regular(GArray *waits)
{
    struct rhythm rhythm;
    int64_t constants_ns[MAX_CALLS];
    int constant_count = find_rhythm(waits, &rhythm, constants_ns);
    if (constant_count < 0)
        return;
    size_t kept = 0;
    for (size_t i = 0, at_new_rate_until = 0; i < waits->len; i++) {
        const struct wait *wait = WAIT(waits, i), *last = kept ? WAIT(waits, kept - 1) : NULL;
        bool is_constant = false;
        for (int n = 0; n < constant_count; n++)
            is_constant |= is_same(asked_ns(wait), constants_ns[n]);
        bool keeps = i < at_new_rate_until ||
                     ((is_constant || wait->has_timer || wait->is_unheard) &&
                      follows_kept(waits, kept, wait, rhythm.period_ns)) ||
                     (!is_constant && is_regular(wait, last, rhythm));
        if (!keeps && !wait_is_yield(wait))
            at_new_rate_until = i + count_at_new_rate(waits, i, rhythm);
        if (keeps || i < at_new_rate_until)
            *WAIT(waits, kept++) = *wait;
    }
    g_array_set_size(waits, kept);
}
