#include "agent/sources/perf/source.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/arch/arch.h"

#define FIRST_PID_NAMESPACE 0xeffffffc // its inode

enum {
    // The most, with the news of a loss before it.
    SMALL_RECORD_BYTES = 192,
    OTHER_SAMPLE_BYTES = 2048, // than its copy of the stack
};

void perf_source_inherit(const struct perf_context *context, struct perf_event_attr *attr,
                         bool is_inherited)
{
    attr->inherit = is_inherited;
    attr->inherit_thread = is_inherited && !context->start->follow_children;
}

struct perf_event_attr perf_source_attr(const struct perf_context *context, unsigned config)
{
    struct perf_event_attr attr = perf_software_attr(config);
    perf_source_inherit(context, &attr, context->subject != PERF_ALL_TASKS);
    attr.enable_on_exec = context->subject == PERF_FROM_EXEC && !context->start->paused;
    attr.read_format = PERF_FORMAT_LOST;
    return attr;
}

struct perf_event_attr perf_source_stack_attr(const struct perf_context *context, unsigned config,
                                              uint32_t stack_bytes)
{
    struct perf_event_attr attr = perf_source_attr(context, config);
    attr.exclude_kernel = attr.exclude_callchain_kernel = !context->sees_kernel;
    attr.exclude_callchain_user = 1;
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER;
    attr.sample_type |= stack_bytes ? PERF_SAMPLE_STACK_USER : 0;
    attr.sample_regs_user = arch.registers.sampled;
    attr.sample_stack_user = stack_bytes;
    return attr;
}

void perf_source_limit_copies(struct perf_source *source)
{
    struct perf_context *context = source->context;
    struct perf_event_attr *attr = &source->attr;
    if (!source->stack_bytes)
        return;
    bool is_of_cpus = source->kind->is_of_cpus ||
                      (context->subject == PERF_ALL_TASKS &&
                       !(perf_spares_bystanders(context) && source->kind->spares_bystanders));
    // Only an event that new threads can do without lets each be checked before it is copied.
    bool is_unsafe = is_of_cpus                 ? !perf_may_meet_strangers(context)
                     : source->kind->has_totals ? context->device_use != DEVICES_UNUSED
                                                : context->device_use == DEVICES_ABOVE_STACK;
    attr->sample_stack_user = is_unsafe ? 0 : source->stack_bytes;
    attr->exclude_callchain_user = 1;
    perf_source_inherit(context, attr,
                        !is_of_cpus && (is_unsafe || context->device_use == DEVICES_UNUSED));
}

struct perf_event_attr perf_source_tracepoint_attr(void)
{
    struct perf_event_attr attr = perf_software_attr(0);
    attr.type = PERF_TYPE_TRACEPOINT;
    attr.sample_period = 1;
    attr.sample_type |= PERF_SAMPLE_RAW;
    attr.read_format = PERF_FORMAT_LOST;
    attr.exclude_kernel = 0;
    return attr;
}

void perf_assign_role(const struct perf_context *context, struct thread *thread, uint64_t time_ns)
{
    if (!source_is_on(context->start, AGENT_BYSTANDERS))
        return;
    enum thread_role role = context->sampler->started.sees_bystanders
                                ? scope_role(context->scope, thread->id.pid)
                                : ROLE_CHOSEN;
    if (thread->role && (role == thread->role || role == ROLE_BYSTANDER))
        return;
    thread->role = role;
    recorder_tell_role(context->recorder, thread, time_ns);
    if (role != ROLE_CHOSEN)
        tasks_disown(thread);
}

size_t perf_source_count(const struct perf_source *source)
{
    return source->events.size / source->kind->event_size;
}

void *perf_source_event(const struct perf_source *source, size_t index)
{
    return source->events.bytes + index * source->kind->event_size;
}

void perf_source_close_events(struct perf_source *source)
{
    for (size_t i = 0; i < perf_source_count(source); i++)
        fd_close(&((struct perf_event *)perf_source_event(source, i))->fd);
}

void *perf_source_find(const struct perf_source *source, uint64_t id)
{
    for (size_t low = 0, high = perf_source_count(source); low < high;) {
        size_t middle = (low + high) / 2;
        struct perf_event *event = perf_source_event(source, middle);
        if (event->id == id)
            return event;
        if (event->id > id)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

void *perf_source_add(struct perf_source *source, struct perf_event_attr *attr, int tid, int cpu)
{
    return perf_source_add_member(source, attr, tid, cpu, -1);
}

void *perf_source_add_member(struct perf_source *source, struct perf_event_attr *attr, int tid,
                             int cpu, int leader_fd)
{
    struct perf_event event = {0, perf_open_member(attr, tid, cpu, leader_fd), tid, cpu};
    if (event.fd < 0)
        return NULL;
    if (!perf_rings_connect(source->context->rings, source->index, cpu, event.fd)) {
        int cause = errno;
        close(event.fd);
        errno = cause;
        return NULL;
    }
    perf_note_event(event.fd, attr->sample_stack_user);
    ioctl(event.fd, PERF_EVENT_IOC_ID, &event.id);
    size_t size = source->kind->event_size;
    return memcpy(memset(buffer_splice(&source->events, source->events.size, 0, size), 0, size),
                  &event, sizeof event);
}

void *perf_source_add_tracepoint(struct perf_source *source, struct perf_event_attr *attr,
                                 unsigned id, const char *filter, int tid, int cpu)
{
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->config = id;
    attr->exclude_kernel = 0;
    errno = ENOENT;
    struct perf_event *event = id ? perf_source_add(source, attr, tid, cpu) : NULL;
    errno = event && attr->exclude_kernel ? EACCES : errno;
    if (!event || (!attr->exclude_kernel &&
                   (!*filter || ioctl(event->fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0)))
        return event;
    fd_close(&event->fd);
    return NULL;
}

bool perf_is_contained(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE;
}

// An inherited event can be mapped only if it is bound to a CPU, so there is one for each.
bool perf_source_add_each(struct perf_source *source, int tid, bool on_all_cpus)
{
    PERF_EACH_CPU (cpu, source->context)
        if ((on_all_cpus || source->context->cpus[*cpu].is_sampled) &&
            !perf_source_add(source, &source->attr, tid, *cpu) && errno != ENODEV)
            return false;
    return true;
}

bool perf_source_is_losing(const struct perf_source *source, int cpu)
{
    const struct perf_event_attr *attr = &source->attr;
    return perf_rings_is_losing(source->context->rings, source->index, cpu,
                                attr->sample_stack_user + (attr->sample_regs_user
                                                               ? OTHER_SAMPLE_BYTES
                                                               : SMALL_RECORD_BYTES));
}

struct occupancy *perf_occupancy(const struct perf_context *context, int cpu, uint64_t time_ns)
{
    struct perf_cpu *state = &context->cpus[cpu];
    if (context->switches && perf_source_is_losing(context->switches, cpu) &&
        (!state->room_ns || time_ns < state->room_ns))
        occupancy_forget(&state->occupancy, time_ns);
    return &state->occupancy;
}

// Twice, for a thread that copied the old state while it was being created.
void perf_event_switch(const struct perf_event *event, bool on)
{
    for (int i = 0; i < 2; i++)
        ioctl(event->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct thread *perf_source_thread(const struct perf_source *source, struct ring_record *record,
                                  enum thread_claim claim)
{
    const struct perf_context *context = source->context;
    // A thread's last steps come after it has given up its number.
    if ((int32_t)record->id.tid < 0) {
        struct thread *last = tasks_find(context->tasks, context->cpus[record->cpu].occupancy.tid);
        return last && last->ended ? last : NULL;
    }
    if (!scope_has(context->scope, record->id.pid))
        return NULL;
    const struct perf_event *event = perf_source_find(source, record->fields.event_id);
    // A whole CPU's event also meets strangers. The run's own threads have all been announced.
    if (event && event->tid < 0 && context->subject != PERF_ALL_TASKS) {
        struct thread *known = tasks_find(context->tasks, record->id.tid);
        return known && known->id.pid == record->id.pid ? known : NULL;
    }
    struct thread *thread = tasks_discover(context->tasks, record->id);
    perf_assign_role(context, thread, record->time_ns);
    // Of a bystander, only what it does with its CPU time is wanted.
    if (thread->role > ROLE_CHOSEN && claim >= CLAIM_FAULTS && claim != CLAIM_NONE)
        return NULL;
    if (claim == CLAIM_NONE || !event || event->tid < 0 || event->fd < 0)
        return thread;
    uint32_t *claimed = &thread->clock.claims[claim];
    *claimed = *claimed ?: (uint32_t)event->tid;
    return *claimed == (uint32_t)event->tid ? thread : NULL;
}

void perf_source_record(const struct perf_source *source, struct thread *thread,
                        struct ring_record *record, const struct trace_record *role)
{
    record->sample.tid = thread->id.tid;
    recorder_losses(source->context->recorder)->uncopied +=
        source->stack_bytes && !source->attr.sample_stack_user;
    recorder_stack(source->context->recorder, role, thread->id.pid, &record->sample,
                   record->fields.stack, record->fields.missing_bytes);
}
