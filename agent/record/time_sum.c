#include "agent/record/time_sum.h"

#include "proto/clock.h"

#define LARGE_NS (2 * NS_PER_MS)
#define LARGE_AGE_NS (100 * NS_PER_MS)
#define SMALL_AGE_NS (4 * NS_PER_S)

void time_sum_add(struct time_sum *sum, uint64_t length_ns, uint64_t end_ns)
{
    if (!sum->count++)
        sum->begin_ns = end_ns - length_ns;
    sum->end_ns = end_ns;
    sum->total_ns += length_ns;
    if (length_ns < sum->longest_ns)
        return;
    sum->longest_ns = length_ns;
    sum->longest_end_ns = end_ns;
}

bool time_sum_is_due(const struct time_sum *sum, uint64_t now_ns)
{
    return sum->count &&
           now_ns >= sum->begin_ns + (sum->total_ns < LARGE_NS ? SMALL_AGE_NS : LARGE_AGE_NS);
}

void time_sum_send(struct time_sum *sum, struct recorder *recorder, struct trace_record *subject)
{
    subject->time_ns = sum->end_ns;
    recorder_trace(recorder, &(struct trace_record){
                                 TRACE_SUM, subject->tid, sum->end_ns, 5,
                                 .values = {sum->end_ns - sum->begin_ns, sum->count, sum->total_ns,
                                            sum->longest_ns, sum->end_ns - sum->longest_end_ns}});
    recorder_trace(recorder, subject);
    *sum = (struct time_sum){0};
}
