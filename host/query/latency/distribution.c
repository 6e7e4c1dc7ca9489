#include "host/query/latency/distribution.h"

#include <stdlib.h>

static GArray *sort_steps(const GArray *times)
{
    GArray *steps = distribution_new();
    for (size_t i = 1; i < times->len; i++)
        distribution_add(steps,
                         g_array_index(times, int64_t, i) - g_array_index(times, int64_t, i - 1));
    return distribution_sort(steps);
}

int64_t distribution_step_ns(const GArray *times, unsigned percent, int64_t margin_ns)
{
    g_autoptr(GArray) steps = sort_steps(times);
    int64_t median_ns = distribution_at(steps, 50);
    size_t near = 0;
    for (size_t i = 0; i < steps->len; i++)
        near += llabs(g_array_index(steps, int64_t, i) - median_ns) <=
                median_ns / 100 * percent + margin_ns;
    return median_ns > 0 && 3 * near >= 2 * steps->len ? median_ns : 0;
}

int64_t distribution_period_ns(const GArray *times)
{
    return distribution_step_ns(times, STEADY_PERCENT, 0);
}

int64_t distribution_gapped_step_ns(const GArray *times)
{
    g_autoptr(GArray) steps = sort_steps(times);
    int64_t step_ns = distribution_at(steps, 25);
    if (step_ns <= 0)
        return 0;
    // Its error would grow with the multiple, so it is taken over the whole time.
    int64_t sum_ns = 0, multiples = 0;
    for (size_t i = 0; i < steps->len; i++) {
        sum_ns += g_array_index(steps, int64_t, i);
        multiples += (g_array_index(steps, int64_t, i) + step_ns / 2) / step_ns;
    }
    step_ns = MAX(sum_ns / MAX(multiples, 1), 1);
    int64_t margin_ns = step_ns / 50;
    size_t near = 0;
    for (size_t i = 0; i < steps->len; i++)
        near += (g_array_index(steps, int64_t, i) + margin_ns) % step_ns <= 2 * margin_ns;
    return 5 * near >= 4 * steps->len ? step_ns : 0;
}
