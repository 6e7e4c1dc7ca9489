#include "host/query/latency/catch_up.h"

#include <math.h>

#include "host/profile/spans.h"
#include "host/query/latency/distribution.h"

enum {
    MAX_PERIODS = 1024,
    MIN_WORK_NS = 100000, // cold caches or an interrupt can make less look like several cycles
};

// Returns how long it ran in a cycle, up to `most_ns`, and sets when it reached that.
static int64_t run_for(const GArray *runs, const struct cycle *cycle, int64_t most_ns,
                       int64_t *end_ns)
{
    int64_t sum_ns = 0;
    for (size_t i = spans_find(runs, cycle->begin_ns); i < runs->len && sum_ns < most_ns; i++) {
        const struct span *run = &g_array_index(runs, struct span, i);
        int64_t begin_ns = MAX(run->begin_ns, cycle->begin_ns);
        if (begin_ns >= cycle->end_ns)
            break;
        int64_t own_ns = MIN(MIN(run->end_ns, cycle->end_ns) - begin_ns, most_ns - sum_ns);
        sum_ns += own_ns;
        *end_ns = begin_ns + own_ns;
    }
    return sum_ns;
}

static int64_t running_ns(const GArray *runs, const struct cycle *cycle)
{
    return run_for(runs, cycle, INT64_MAX, &(int64_t){0});
}

// The end of one of the cycles that a long one holds, from 1 on. A stall often comes just when the
// work is done, and belongs to that cycle.
static int64_t part_end_ns(const GArray *runs, const struct cycle *whole, int64_t usual_ns,
                           unsigned number)
{
    int64_t end_ns = whole->begin_ns, slack_ns = usual_ns / 4;
    run_for(runs, whole, number * usual_ns + slack_ns, &end_ns);
    return end_ns - slack_ns;
}

// Returns how many cycles it holds.
static unsigned count_parts(const struct loop *loop, const GArray *runs, int64_t usual_ns,
                            const struct cycle *cycle, int64_t next_ns)
{
    double periods = (double)(next_ns - cycle->begin_ns) / loop->period_ns;
    double further = round(periods) - 1;
    // One that has caught up is back at its fixed times.
    if (fabs(periods - round(periods)) > 0.1)
        return 1;
    // One that usually needs more than its period never catches up.
    if (cycle->is_unmeasured || usual_ns < MIN_WORK_NS || further < 1 || further > MAX_PERIODS ||
        usual_ns >= loop->period_ns)
        return 1;
    double own_ns = running_ns(runs, cycle) - further * usual_ns;
    if (fabs(own_ns - usual_ns) > further * usual_ns / 4)
        return 1;
    // Otherwise the stall came later, or was more of the usual work.
    return part_end_ns(runs, cycle, usual_ns, 1) - cycle->begin_ns > loop->period_ns ? further + 1
                                                                                     : 1;
}

// The later ones are timed only if they have stalled too.
static void add_parts(struct loop *loop, const GArray *runs, const struct cycle *whole,
                      int64_t usual_ns, unsigned count)
{
    struct cycle part = *whole;
    for (unsigned number = 1; number <= count; number++) {
        part.end_ns = number < count ? part_end_ns(runs, whole, usual_ns, number) : whole->end_ns;
        part.end_ns = MAX(part.end_ns, part.begin_ns);
        // The last has all the running time that the others are not given.
        part.is_unmeasured |=
            number > 1 && cycle_ns(&part) - running_ns(runs, &part) + usual_ns <= loop->period_ns;
        g_array_append_val(loop->cycles, part);
        part = (struct cycle){part.end_ns, .run_ns = -1};
    }
}

void catch_up_divide(struct loop *loop, const GArray *runs)
{
    g_autoptr(GArray) all = loop->cycles, lengths = distribution_new();
    for (size_t i = 0; i < all->len; i++)
        distribution_add(lengths, running_ns(runs, loop_cycle(loop, i)));
    int64_t usual_ns = distribution_at(distribution_sort(lengths), 50);
    loop->cycles = g_array_sized_new(false, false, sizeof(struct cycle), all->len);
    for (size_t i = 0; i < all->len; i++) {
        const struct cycle *cycle = &g_array_index(all, struct cycle, i);
        add_parts(loop, runs, cycle, usual_ns,
                  i + 1 < all->len ? count_parts(loop, runs, usual_ns, cycle, cycle[1].begin_ns)
                                   : 1);
    }
}
