#include "host/query/latency/distribution.h"

#include <stdlib.h>

int64_t distribution_step_ns(const GArray *times, unsigned percent, int64_t margin_ns)
{
    g_autoptr(GArray) steps = distribution_new();
    for (size_t i = 1; i < times->len; i++)
        distribution_add(steps,
                         g_array_index(times, int64_t, i) - g_array_index(times, int64_t, i - 1));
    int64_t median_ns = distribution_at(distribution_sort(steps), 50);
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
