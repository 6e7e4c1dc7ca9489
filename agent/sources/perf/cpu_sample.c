#include "agent/sources/perf/cpu_sample.h"

#include <string.h>
#include <sys/param.h>

#include "proto/format.h"

// The call chain begins where the clock struck, so the clock's own interrupt is not in it.
static bool is_in_interrupt(struct kallsyms *names, const struct sample *sample)
{
    static const char *const parts[] = {"softirq",     "interrupt", "handle_irq",
                                        "irq_handler", "sysvec",    "_IRQ"};
    for (uint32_t i = 0; i < sample->kernel_count; i++) {
        const char *name = kallsyms_name(names, sample->kernel_addrs[i] - (i > 0));
        for (size_t j = 0; j < sizeof parts / sizeof *parts; j++)
            if (strstr(name, parts[j]))
                return true;
    }
    return false;
}

struct thread *cpu_sample_thread(const struct perf_source *source, struct ring_record *record,
                                 enum thread_claim claim)
{
    const struct perf_context *context = source->context;
    if (!record->id.tid)
        return context->subject == PERF_ALL_TASKS && context->start->system_wide &&
                       !record->sample.user.word_size &&
                       is_in_interrupt(recorder_kernel_names(context->recorder), &record->sample)
                   ? tasks_discover(context->tasks,
                                    (struct task_id){INTERRUPTS_TID, INTERRUPTS_TID})
                   : NULL;
    struct thread *thread = perf_source_thread(source, record, claim);
    struct occupancy *cpu = perf_occupancy(context, record->cpu, record->time_ns);
    if (thread && !thread->ended && context->sees_switches && context->on)
        occupancy_notice(cpu, context->tasks, thread->id.tid, record->time_ns);
    occupancy_charge(cpu, context->tasks, record->time_ns);
    return thread;
}

// Where the kernel is left out, a gap is time spent in it.
uint32_t cpu_sample_overruns(const struct perf_context *context, const struct thread *thread,
                             const struct ring_record *record, uint64_t period_ns,
                             uint64_t excused_ns)
{
    struct occupancy *cpu = &context->cpus[record->cpu].occupancy;
    return context->sees_kernel && !context->cycles && cpu->tid == thread->id.tid
               ? occupancy_sample(cpu, record->time_ns, period_ns, excused_ns)
               : 0;
}

void cpu_sample_record(const struct perf_source *source, struct thread *thread,
                       struct ring_record *record, uint64_t period_ns, uint32_t overruns)
{
    uint64_t interval_ns = source->context->sampler->started.interval_ns;
    uint64_t period = (period_ns * SAMPLE_WHOLE_PERIOD + interval_ns / 2) / interval_ns;
    record->sample.period = MIN(MAX(period, 1), UINT32_MAX);
    record->sample.overruns = overruns;
    perf_source_record(source, thread, record, NULL);
}
