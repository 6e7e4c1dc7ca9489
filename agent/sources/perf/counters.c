// The events that the host names, which are counted and sampled beside the clock.
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/os/cores.h"
#include "agent/sources/perf/source.h"
#include "agent/sources/perf/sysfs.h"
#include "proto/clock.h"

#define COUNT_NS (800 * NS_PER_MS)
#define LONGEST_TICK_NS (10 * NS_PER_MS)

#define NO_COUNTER SIZE_MAX

enum {
    MAX_STACK_BYTES = 32 << 10
};

struct counter_event {
    struct perf_event base;
    size_t index;  // among the host's, or NO_COUNTER
    int first_cpu; // of its type of core
    unsigned scale;
    uint64_t values[3]; // as last read: the count, and the times enabled and running
    // Of the thread that it last wrote a record for, in that thread's CPU time.
    uint32_t tid;
    uint64_t marked_ns;
    uint32_t period_ns; // how long its last period took, while it is throttled
};

struct core {
    int cpu, first_cpu; // the lowest with the same PMU
    char pmu[CORE_TEXT_BYTES], model[CORE_TEXT_BYTES];
};

struct counter_source {
    struct perf_source base;
    struct buffer cores;
    uint32_t segment;
    uint64_t count_ns; // when the totals are next due
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->n_counters;
}

#define CORES_OF(source) (&((const struct counter_source *)(source))->cores)
#define EACH_CORE(each, source)                                                                    \
    for (const struct core *(each) = BUFFER_ITEMS(CORES_OF(source), struct core);                  \
         (each) != BUFFER_END(CORES_OF(source), struct core); (each)++)

static void list_cores(struct counter_source *source)
{
    source->cores.size = 0;
    cores_read_pmus();
    PERF_EACH_CPU (cpu, source->base.context) {
        struct core core = {.cpu = *cpu, .first_cpu = *cpu};
        snprintf(core.pmu, sizeof core.pmu, "%s", cores_pmu(*cpu));
        EACH_CORE (other, source)
            if (strcmp(other->pmu, core.pmu) == 0)
                core = *other;
        core.cpu = *cpu;
        if (core.first_cpu == *cpu)
            cores_read_model(*cpu, core.model);
        buffer_append(&source->cores, &core, sizeof core);
    }
}

static void prepare(struct perf_source *source)
{
    list_cores((struct counter_source *)source);
    uint32_t stack_bytes = source->context->sampler->started.stack_bytes;
    struct perf_event_attr *attr = &source->attr;
    *attr = perf_source_stack_attr(source->context, 0, MIN(stack_bytes, MAX_STACK_BYTES));
    attr->exclude_hv = 0;
    attr->sample_type |= PERF_SAMPLE_ADDR;
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
}

// Sets the event as this core has it. Returns what its counts are multiplied by, or 0.
static unsigned describe(const Pb__Counter *counter, const struct core *core,
                         struct perf_event_attr *attr)
{
    for (size_t i = 0; i < counter->n_variants; i++) {
        const Pb__Counter__Variant *variant = counter->variants[i];
        if (strncmp(core->model, variant->model, strlen(variant->model)) == 0)
            return *variant->sysfs ? perf_sysfs_find(variant->sysfs, core->pmu, attr) *
                                         (variant->factor ?: perf_sysfs_slots(core->pmu))
                                   : 0;
    }
    attr->type = counter->type;
    attr->config = counter->config;
    attr->precise_ip = counter->addresses && *counter->sysfs ? 2 : 0;
    return *counter->sysfs ? perf_sysfs_find(counter->sysfs, core->pmu, attr) : 1;
}

// Returns -1 if the core has no such event.
static int open_slots(struct perf_source *source, int tid, const struct core *core)
{
    struct perf_event_attr attr = source->attr;
    struct counter_event *event = perf_sysfs_find("/slots", core->pmu, &attr)
                                      ? perf_source_add(source, &attr, tid, core->cpu)
                                      : NULL;
    if (event)
        event->index = NO_COUNTER;
    return event ? event->base.fd : -1;
}

// Sets the counter's scale, and clears the period of one that cannot be sampled.
static void open_one(struct perf_source *source, size_t index, int tid, const struct core *core,
                     int *slots_fd)
{
    Pb__Counter *counter = source->context->start->counters[index];
    struct perf_event_attr model = source->attr;
    unsigned scale = describe(counter, core, &model);
    if (!scale)
        return;
    if (counter->needs_slots && *slots_fd < 0)
        *slots_fd = open_slots(source, tid, core);
    int leader_fd = counter->needs_slots ? *slots_fd : -1;
    struct perf_event_attr attr = model;
    attr.sample_period = counter->period;
    struct counter_event *event = perf_source_add_member(source, &attr, tid, core->cpu, leader_fd);
    // Some PMUs have no interrupt.
    if (!event && !counter->scale) {
        model.precise_ip = 0;
        if ((event = perf_source_add_member(source, &model, tid, core->cpu, leader_fd)))
            counter->period = 0;
    }
    if (!event)
        return;
    event->index = index;
    event->first_cpu = core->first_cpu;
    event->scale = counter->scale = scale;
}

static bool open_for(struct perf_source *source, int tid)
{
    EACH_CORE (core, source) {
        int slots_fd = -1;
        if (!source->context->cpus[core->cpu].is_sampled)
            continue;
        for (size_t index = 0; index < source->context->start->n_counters; index++)
            open_one(source, index, tid, core, &slots_fd);
    }
    return true;
}

// A counter that interrupts too often is stopped until the next tick, and counts nothing meanwhile.
// It is taken to have gone on at the rate of its last period.
static void follow_throttling(struct perf_source *source, struct counter_event *event,
                              const struct ring_record *record)
{
    const struct perf_context *context = source->context;
    occupancy_charge(perf_occupancy(context, record->cpu, record->time_ns), context->tasks,
                     record->time_ns);
    const struct thread *old = tasks_find(context->tasks, event->tid),
                        *new = tasks_find(context->tasks, record->id.tid);
    bool is_of_cpu = event->base.tid < 0;
    uint64_t passed_ns = is_of_cpu ? record->time_ns - event->marked_ns
                         : old     ? old->cpu.total_ns - MIN(old->cpu.total_ns, event->marked_ns)
                                   : 0;
    passed_ns = MIN(passed_ns, event->period_ns ? LONGEST_TICK_NS : UINT32_MAX);
    // The sample that caused it follows the news.
    if (passed_ns < event->period_ns && record->header.type == PERF_RECORD_SAMPLE && old == new)
        return;
    if (event->period_ns && old)
        recorder_trace(context->recorder,
                       &(struct trace_record){
                           TRACE_COUNTER_GAP, event->tid, record->time_ns, 2,
                           .values = {event->index, context->start->counters[event->index]->period *
                                                        passed_ns / event->period_ns}});
    event->period_ns =
        record->header.type == PERF_RECORD_THROTTLE && (is_of_cpu || old == new) ? passed_ns : 0;
    event->tid = record->id.tid;
    event->marked_ns = is_of_cpu ? record->time_ns : new ? new->cpu.total_ns : 0;
}

struct mapping_teller {
    struct recorder *recorder;
    const struct ring_record *sample;
};

static void tell_mapping(void *context, const struct mapped_file *mapped, uint64_t file_offset)
{
    (void)file_offset;
    const struct mapping_teller *teller = context;
    recorder_trace(
        teller->recorder,
        &(struct trace_record){TRACE_DATA_MAP, teller->sample->id.tid, teller->sample->time_ns, 2,
                               .values = {mapped->runtime_addr, mapped->size_bytes},
                               .text = mapped->path, .text_bytes = strlen(mapped->path)});
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct counter_event *event = perf_source_find(source, record->fields.event_id);
    if (!event || event->index == NO_COUNTER)
        return;
    if (source->context->start->counters[event->index]->type != PERF_TYPE_SOFTWARE)
        follow_throttling(source, event, record);
    struct thread *thread = record->header.type == PERF_RECORD_SAMPLE
                                ? perf_source_thread(source, record, CLAIM_NONE)
                                : NULL;
    // The kernel tells only of the mappings that are made while it is watched.
    if (thread && source->context->start->counters[event->index]->addresses &&
        tasks_take_found(thread))
        procfs_each_mapping(thread->id.pid, true, tell_mapping,
                            &(struct mapping_teller){source->context->recorder, record});
    if (thread)
        perf_source_record(source, thread, record,
                           &(struct trace_record){TRACE_STACK, thread->id.tid, record->time_ns, 4,
                                                  .values = {STACK_OF_COUNTER, 0, event->index,
                                                             record->fields.data_addr}});
}

// A closed one keeps its last values.
static bool read_event(struct counter_event *event)
{
    return event->base.fd < 0 || read(event->base.fd, event->values, sizeof event->values) > 0;
}

static void read_events(struct perf_source *source)
{
    for (size_t i = 0; i < perf_source_count(source); i++)
        read_event(perf_source_event(source, i));
}

// A whole CPU's counts include the agent, and processes that were not asked for.
static void record_total(const struct perf_source *source, size_t index, int first_cpu)
{
    const struct perf_context *context = source->context;
    struct trace_record record = {TRACE_COUNTER, 0, system_now_ns(), 5,
                                  .values = {index, [3] = first_cpu}};
    for (size_t i = 0; i < perf_source_count(source); i++) {
        struct counter_event *event = perf_source_event(source, i);
        const uint64_t *values = event->values;
        if (event->index == index && event->first_cpu == first_cpu && read_event(event)) {
            record.values[1] += context->subject != PERF_ALL_TASKS ? values[0] : 0;
            record.values[2] += values[2];
            record.values[4] = event->scale;
        }
    }
    recorder_trace(context->recorder, &record);
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    struct counter_source *source = (struct counter_source *)base;
    uint32_t segment = recorder_segment(base->context->recorder);
    if (!is_last &&
        (!base->context->on || (until_ns < source->count_ns && segment == source->segment &&
                                !base->context->sampler->is_flushing)))
        return;
    source->segment = segment;
    EACH_CORE (core, source)
        for (size_t i = 0; core->cpu == core->first_cpu && i < base->context->start->n_counters;
             i++)
            record_total(base, i, core->cpu);
    for (size_t i = 0; is_last && i < perf_source_count(base); i++)
        ((struct counter_event *)perf_source_event(base, i))->period_ns = 0;
    source->count_ns = until_ns + COUNT_NS;
}

static void release(struct perf_source *source)
{
    buffer_release(&((struct counter_source *)source)->cores);
}

const struct perf_source_kind perf_counter_source = {
    .size = sizeof(struct counter_source),
    .event_size = sizeof(struct counter_event),
    .has_totals = true,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .before_reopening = read_events,
    .after_drain = after_drain,
    .take = take,
    .release = release,
};
