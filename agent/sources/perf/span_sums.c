#include "agent/sources/perf/span_sums.h"

#include <sys/param.h>

#include "agent/record/time_sum.h"

enum {
    NAME_BYTES = 32
};

struct span_sum {
    uint64_t key; // the event, the CPU and the first field
    struct time_sum time;
    uint32_t idle_count, name_bytes;
    char name[NAME_BYTES];
};

static struct span_sum *find(struct span_sums *sums, const struct trace_record *begin)
{
    uint64_t key = begin->values[0] << 48 | begin->values[1] << 32 | (uint32_t)begin->values[3];
    struct span_sum *all = BUFFER_ITEMS(&sums->all, struct span_sum);
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&sums->all, struct span_sum); low < high;) {
        size_t middle = (low + high) / 2;
        if (all[middle].key == key)
            return &all[middle];
        if (all[middle].key > key)
            high = middle;
        else
            low = middle + 1;
    }
    struct span_sum *new = buffer_splice(&sums->all, low * sizeof *new, 0, sizeof *new);
    *new = (struct span_sum){key, .name_bytes = MIN(begin->text_bytes, NAME_BYTES)};
    memcpy(new->name, begin->text, new->name_bytes);
    return new;
}

// No thread is charged for what interrupts do on an idle CPU.
static void charge_idle_cpu(struct perf_context *context, struct perf_cpu *cpu, uint64_t length_ns,
                            uint64_t end_ns)
{
    if (!(context->start->sources & AGENT_OVERVIEW))
        return;
    struct thread *thread =
        tasks_discover(context->tasks, (struct task_id){INTERRUPTS_TID, INTERRUPTS_TID});
    cpu_time_charge(&thread->cpu, length_ns, end_ns - length_ns, end_ns);
    cpu->occupancy.busy_ns += length_ns;
}

void span_sums_add(struct span_sums *sums, struct perf_context *context,
                   const struct trace_record *begin, const struct trace_record *end)
{
    if (!begin->kind || begin->tid != end->tid)
        return;
    struct perf_cpu *cpu = &context->cpus[end->values[1]];
    // A softirq's time leaves out the interrupts within it.
    uint64_t whole_ns = end->time_ns - begin->time_ns;
    uint64_t length_ns = whole_ns - MIN(cpu->spans_ns - begin->values[2], whole_ns);
    cpu->spans_ns += length_ns;
    struct span_sum *sum = find(sums, begin);
    time_sum_add(&sum->time, length_ns, end->time_ns);
    sum->idle_count += !end->tid;
    if (!end->tid)
        charge_idle_cpu(context, cpu, length_ns, end->time_ns);
}

void span_sums_send(struct span_sums *sums, struct recorder *recorder, uint64_t now_ns)
{
    for (size_t i = 0; i < BUFFER_COUNT(&sums->all, struct span_sum); i++) {
        struct span_sum *sum = &BUFFER_ITEMS(&sums->all, struct span_sum)[i];
        if (!time_sum_is_due(&sum->time, now_ns))
            continue;
        time_sum_send(&sum->time, recorder,
                      &(struct trace_record){TRACE_SPAN_SUM, .count = 4,
                                             .values = {sum->key >> 48, (uint16_t)(sum->key >> 32),
                                                        (uint32_t)sum->key, sum->idle_count},
                                             .text = sum->name, .text_bytes = sum->name_bytes});
        sum->idle_count = 0;
    }
}
