#include "host/query/unsized.h"

#include "host/base/error.h"
#include "proto/format.h"

// The metric that counts those missing from another, or -1.
static int find_count(const struct profile *profile, const struct metric *metric)
{
    bool is_of_calls = metric->unit == PB__METRIC__UNIT__BYTES && !metric->is_of_machine &&
                       (g_str_equal(metric->name, METRIC_READ_BYTES) ||
                        g_str_equal(metric->name, METRIC_WRITE_BYTES));
    return is_of_calls ? profile_find_metric(profile, METRIC_UNSIZED_TRANSFERS) : -1;
}

bool unsized_spoils(const struct profile *profile, const uint64_t *weights, size_t metric)
{
    int count = find_count(profile, profile_metric(profile, metric));
    return count >= 0 && weights[count];
}

bool unsized_check(const struct query *query, GError **error)
{
    const struct metric *metric = query_lead_metric(query);
    int unsized = find_count(query->profile, metric);
    return unsized < 0 || !query_total(query, unsized) ||
           error_fail(error,
                      "%s is unknown, because the program used io_uring, AIO, sendmmsg or "
                      "recvmmsg. For the bytes of its other calls, add: -filter "
                      "'operation!=" OPERATION_UNSIZED "'",
                      metric->name);
}
