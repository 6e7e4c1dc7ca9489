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

// Returns how many cycles follow the first within it, and shortens it to that one.
static unsigned divide(const struct loop *loop, const GArray *runs, int64_t usual_ns,
                       struct cycle *cycle, int64_t next_ns)
{
    double periods = (double)(next_ns - cycle->begin_ns) / loop->period_ns;
    double further = round(periods) - 1;
    // One that has caught up is back at its fixed times.
    if (fabs(periods - round(periods)) > 0.1)
        return 0;
    // One that usually needs more than its period never catches up.
    if (cycle->is_unmeasured || usual_ns < MIN_WORK_NS || further < 1 || further > MAX_PERIODS ||
        usual_ns >= loop->period_ns)
        return 0;
    double own_ns = running_ns(runs, cycle) - further * usual_ns;
    int64_t end_ns = cycle->begin_ns;
    if (fabs(own_ns - usual_ns) > further * usual_ns / 4)
        return 0;
    run_for(runs, cycle, usual_ns, &end_ns);
    // Otherwise the stall came later, or was more of the usual work.
    if (end_ns - cycle->begin_ns <= loop->period_ns)
        return 0;
    cycle->end_ns = end_ns;
    return further;
}

void catch_up_divide(struct loop *loop, const GArray *runs)
{
    g_autoptr(GArray) all = loop->cycles, lengths = distribution_new();
    for (size_t i = 0; i < all->len; i++)
        distribution_add(lengths, running_ns(runs, loop_cycle(loop, i)));
    int64_t usual_ns = distribution_at(distribution_sort(lengths), 50);
    loop->cycles = g_array_sized_new(false, false, sizeof(struct cycle), all->len);
    for (size_t i = 0; i < all->len; i++) {
        struct cycle *cycle = &g_array_index(all, struct cycle, i);
        int64_t end_ns = cycle->end_ns;
        unsigned further =
            i + 1 < all->len ? divide(loop, runs, usual_ns, cycle, cycle[1].begin_ns) : 0;
        g_array_append_vals(loop->cycles, cycle, 1);
        for (unsigned j = 0; j < further; j++) {
            int64_t step_ns = (end_ns - cycle->end_ns) / further,
                    begin_ns = cycle->end_ns + j * step_ns;
            g_array_append_vals(
                loop->cycles,
                &(struct cycle){begin_ns, begin_ns + step_ns, -1, .is_unmeasured = true}, 1);
        }
    }
}
