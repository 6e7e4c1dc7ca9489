#include "agent/sources/perf/occupancy.h"

#include <sys/param.h>

void occupancy_charge(struct occupancy *cpu, struct tasks *tasks, uint64_t time_ns)
{
    if (time_ns <= cpu->charged_ns)
        return;
    struct thread *thread = cpu->tid ? tasks_find(tasks, cpu->tid) : NULL;
    if (thread) {
        tasks_charge(tasks, thread, time_ns - cpu->charged_ns, cpu->charged_ns, time_ns);
        cpu->busy_ns += time_ns - cpu->charged_ns;
    }
    cpu->charged_ns = time_ns;
}

void occupancy_switch(struct occupancy *cpu, struct tasks *tasks, uint32_t tid, uint64_t time_ns)
{
    occupancy_charge(cpu, tasks, time_ns);
    cpu->turns += tid && cpu->left_tid && tid != cpu->left_tid;
    cpu->left_tid = tid ? 0 : cpu->tid ?: cpu->left_tid;
    cpu->tid = tid;
    cpu->paid_ns = time_ns;
}

void occupancy_forget(struct occupancy *cpu, uint64_t time_ns)
{
    cpu->tid = cpu->left_tid = 0;
    cpu->unknown_ns = time_ns;
}

// A PMU can interrupt a thread just after the record of its leaving.
void occupancy_notice(struct occupancy *cpu, struct tasks *tasks, uint32_t tid, uint64_t time_ns)
{
    if (tid != cpu->tid && tid != cpu->left_tid && time_ns > cpu->unknown_ns)
        occupancy_switch(cpu, tasks, tid, time_ns);
}

uint32_t occupancy_sample(struct occupancy *cpu, uint64_t time_ns, uint64_t period_ns,
                          uint64_t excused_ns)
{
    cpu->paid_ns += excused_ns;
    uint64_t owed_ns = time_ns - MIN(cpu->paid_ns, time_ns);
    uint32_t skipped = owed_ns >= 2 * period_ns ? owed_ns / period_ns - 1 : 0;
    cpu->paid_ns = MIN(cpu->paid_ns + (skipped + 1) * period_ns, time_ns);
    return skipped;
}

void occupancy_excuse(struct occupancy *cpu, uint64_t time_ns)
{
    cpu->paid_ns = time_ns;
}
