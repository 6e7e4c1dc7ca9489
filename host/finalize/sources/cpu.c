// Samples of CPU time, or of whatever an imported recording counts. Without them, the kernel's
// total.
#include "host/finalize/sources/counted_time.h"
#include "host/finalize/sources/cpu_time.h"
#include "host/finalize/sources/source.h"

struct cpu {
    const struct finalize_context *context;
    struct cpu_time *time;
    bool is_sampled;
    struct counted_time *counted; // in an overview, where it takes the place of `time`
};

static void *cpu_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    struct cpu cpu = {context,
                      cpu_time_new(context, started && g_str_equal(started->sampler, "ptrace")),
                      false, NULL};
    g_autofree const struct source **named = sources_of_recording(context->account);
    for (size_t i = 0; named[i]; i++)
        cpu.is_sampled |= named[i] == &source_cpu || named[i]->needs_cpu;
    if (named[0] && !g_strcmp0(named[0]->name, "system") && started && !started->n_metrics)
        cpu.counted = counted_time_new(context);
    size_t imported = started ? MIN(started->n_metrics, MAX_IMPORTED_METRICS) : 0;
    for (size_t i = 0; i < (imported ?: cpu.is_sampled); i++) {
        const char *name = imported ? started->metrics[i] : METRIC_CPU_TIME;
        metrics_add(context->builder,
                    &(struct metric_row){
                        name, .unit = g_str_equal(name, METRIC_CPU_TIME) ? UNIT_TIME : UNIT_COUNT},
                    1);
    }
    return g_memdup2(&cpu, sizeof cpu);
}

static void cpu_close(void *self)
{
    cpu_time_free(((struct cpu *)self)->time);
    counted_time_free(((struct cpu *)self)->counted);
    g_free(self);
}

static void take_event(void *self, const Pb__Event *event)
{
    const struct cpu *cpu = self;
    // A count that does not say when it began may belong to deleted segments.
    if (event->kind != PB__EVENT__KIND__CPU_TIME ||
        (!event->span_ns && cpu->context->account->kept_from_ns))
        return;
    if (cpu->counted)
        counted_time_take_count(cpu->counted, event);
    else
        cpu_time_take_count(cpu->time, event);
}

static void take_record(void *self, const struct source_record *seen)
{
    const struct cpu *cpu = self;
    if (seen->record->kind == TRACE_MISSED)
        cpu_time_take_miss(cpu->time, threads_find(cpu->context->threads, seen->record->tid));
}

static void take_sample(void *self, const struct unwound *unwound)
{
    const struct cpu *cpu = self;
    if (unwound->role || !cpu->is_sampled)
        return;
    if (unwound->imported)
        builder_add_sample(cpu->context->builder, &unwound->place);
    else if (cpu->counted)
        counted_time_take_sample(cpu->counted, unwound->thread, &unwound->place);
    else
        cpu_time_take_sample(cpu->time, unwound->thread, &unwound->place, unwound->late_ns);
}

// A little short, since the run's length is rounded again on the host's clock.
static uint64_t find_capacity_ns(const Pb__Target *target)
{
    double sampled_ns = target->end_ns - target->start_ns;
    for (size_t i = 0; i + 1 < target->n_pauses_ns; i += 2)
        sampled_ns -= (double)CLAMP(target->pauses_ns[i + 1], target->start_ns, target->end_ns) -
                      CLAMP(target->pauses_ns[i], target->start_ns, target->end_ns);
    return CLAMP(0.9995 * sampled_ns * target->cpu_count, 0, (double)INT64_MAX);
}

static void finish(void *self, Pb__Target *target)
{
    const struct cpu *cpu = self;
    const struct account *account = cpu->context->account;
    uint64_t rusage_ns = account->end && !account->kept_from_ns ? account->end->rusage_cpu_ns : 0;
    if (!cpu->is_sampled) {
        target->cpu_ns = cpu_time_counted_ns(cpu->time, rusage_ns);
        return;
    }
    if (cpu->counted) {
        target->stolen_ns = counted_time_finish(cpu->counted);
        return;
    }
    if (target->cpu_count)
        target->cpu_count = MAX(target->cpu_count, cpu_time_cpu_count(cpu->time));
    target->stolen_ns = cpu_time_settle(
        cpu->time,
        &(struct cpu_time_totals){rusage_ns, account->losses ? account->losses->stolen_ns : 0,
                                  find_capacity_ns(target), target->start_ns, target->end_ns});
}

const struct source source_cpu = {
    .name = "cpu",
    .description = "Samples of CPU time, with their stacks",
    .is_always_open = true,
    .agent_sources = AGENT_CPU,
    .open = cpu_open,
    .close = cpu_close,
    .take_event = take_event,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
