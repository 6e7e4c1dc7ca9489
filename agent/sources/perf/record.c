#include "agent/sources/perf/record.h"

#include "agent/arch/arch.h"

bool ring_record_parse(struct ring_record *record, const struct perf_event_attr *attr, int cpu,
                       struct cursor bytes)
{
    struct perf_fields *fields = &record->fields;
    struct sample *sample = &record->sample;
    if (!perf_record_take(&bytes, &record->header) ||
        !perf_record_fields(&record->header,
                            &(struct perf_layout){attr->sample_type, 0, attr->sample_regs_user},
                            fields))
        return false;
    record->id = (struct task_id){fields->pid, sample->tid = fields->tid};
    sample->cpu = record->cpu = cpu;
    sample->time_ns = record->time_ns = fields->time_ns;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return true;
    sample->period = sample->overruns = sample->kernel_count = 0;
    while (fields->chain.left) {
        uint64_t addr = perf_take_u64(&fields->chain);
        if (arch.chains_stacks && addr == (uint64_t)PERF_CONTEXT_USER)
            break;
        if (addr < (uint64_t)PERF_CONTEXT_MAX && sample->kernel_count < SAMPLE_MAX_KERNEL_FRAMES)
            sample->kernel_addrs[sample->kernel_count++] = addr;
    }
    if (arch.chains_stacks)
        sample->user_chain = fields->chain;
    perf_fields_snapshot(fields, attr->sample_regs_user, arch.registers.sp, &sample->user);
    return true;
}
