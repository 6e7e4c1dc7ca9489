// Counts every operation, from small records of system calls, page faults and requests to devices.
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/arch/arch.h"
#include "agent/sources/io/events.h"
#include "agent/sources/io/paths.h"
#include "proto/format.h"

#define REQUEST "block/block_bio_queue"

enum {
    REQUEST_FIELDS = 3,
    CALL_BITS = 9,
};

enum role {
    ENTER,
    LEAVE,
    REQUEST_MADE,
    FAULT,
    MAJOR_FAULT_END,
    FIRST_PATH,
};

struct io_source {
    struct perf_source base;
    unsigned ids[REQUEST_MADE + 1];
    struct tracefs_field id_field, request_fields[REQUEST_FIELDS];
    struct io_paths paths;
    uint64_t time_ns; // of the last record
};

static bool check(struct problem *problem)
{
    int fd = tracefs_open();
    bool has_calls = tracefs_id(fd, IO_ENTER);
    fd_close(&fd);
    return has_calls ||
           problem_set(problem,
                       "following I/O takes root and a kernel with " TRACEPOINT_OPTIONS ". Rerun "
                       "with -sudo, or see what /proc offers with: sonde collect system-overview");
}

static void prepare(struct perf_source *base)
{
    static const char *const events[] = {IO_ENTER, "raw_syscalls/sys_exit", REQUEST};
    static const char *const fields[REQUEST_FIELDS] = {"dev", "nr_sector", "rwbs"};
    struct io_source *source = (struct io_source *)base;
    base->context->io = io_new();
    base->attr = perf_source_attr(base->context, PERF_COUNT_SW_PAGE_FAULTS);
    base->attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER;
    base->attr.sample_regs_user = BIT(arch.registers.sp);
    base->attr.sample_period = 1;
    // A child may change its directory and descriptors on the way to its exec.
    base->attr.disabled = !base->attr.enable_on_exec;
    base->attr.enable_on_exec = 0;
    int fd = tracefs_open();
    for (enum role role = ENTER; role <= REQUEST_MADE; role++)
        source->ids[role] = tracefs_id(fd, events[role]);
    tracefs_find_field(fd, IO_ENTER, "id", &source->id_field);
    for (size_t i = 0; i < REQUEST_FIELDS; i++)
        tracefs_find_field(fd, REQUEST, fields[i], &source->request_fields[i]);
    base->context->sampler->started.sees_paths = io_paths_find(&source->paths, fd);
    fd_close(&fd);
}

static bool open_for(struct perf_source *base, int tid)
{
    struct io_source *source = (struct io_source *)base;
    struct perf_context *context = base->context;
    if (!tid)
        return true;
    struct perf_event_attr of_tasks = base->attr, of_majors = base->attr;
    of_tasks.task = of_tasks.comm = of_tasks.comm_exec = 1;
    of_tasks.mmap = of_tasks.mmap2 = of_tasks.mmap_data = 1;
    of_majors.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
    char *filter = io_calls_filter(IO_CALL_READ, IO_CALL_SCHEDULE);
    bool is_open = io_events_open(base, of_tasks, 0, "", tid, FAULT) &&
                   io_events_open(base, of_majors, 0, "", tid, MAJOR_FAULT_END);
    for (enum role role = ENTER; role <= REQUEST_MADE && is_open; role++)
        is_open =
            !source->ids[role] || io_events_open(base, base->attr, source->ids[role],
                                                 role == REQUEST_MADE ? "" : filter, tid, role);
    for (size_t i = 0; i < IO_PATH_POINTS && is_open; i++)
        if (source->paths.ids[i] &&
            !io_events_open(base, base->attr, source->paths.ids[i], "", tid, FIRST_PATH + i))
            context->sampler->started.sees_paths &= errno == ESRCH;
    int cause = errno;
    free(filter);
    // Of a launch, which has yet to call exec.
    if (tid > 0 && !context->start->paused && scope_chose(context->scope, tid) &&
        context->start->n_argv && !context->has_begun)
        io_process_of(context->io, context->io->launched_pid = tid);
    errno = cause;
    return is_open;
}

static bool is_followed(const struct perf_context *context, uint32_t pid)
{
    return scope_has(context->scope, pid) && (!context->sampler->started.sees_bystanders ||
                                              scope_role(context->scope, pid) == ROLE_CHOSEN);
}

static void meet_thread(void *context, struct thread *thread)
{
    const struct perf_context *perf = context;
    if (is_followed(perf, thread->id.pid) && thread->id.pid != INTERRUPTS_TID)
        io_thread_of(io_process_of(perf->io, thread->id.pid), thread->id.tid);
}

// The ends of calls are seen for longer than their beginnings, so that none seems to go on.
static void set_on(struct perf_source *base, bool on)
{
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < perf_source_count(base); i++) {
            const struct io_event *event = perf_source_event(base, i);
            if ((event->role == ENTER) == (pass == on))
                perf_event_switch(&event->base, on);
        }
    if (on)
        tasks_each(base->context->tasks, meet_thread, base->context);
}

static void take_change(struct io *io, const struct ring_record *record)
{
    struct perf_change change;
    unsigned type = record->header.type;
    if (!perf_record_change(&record->header, &change))
        return;
    if (type == PERF_RECORD_FORK) {
        io_fork(io, (struct task_id){change.pid, change.tid}, change.parent_pid, record->time_ns);
    } else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        io_exec(io, change.pid, record->time_ns);
    } else if (type == PERF_RECORD_MMAP2) {
        struct mapped_file mapped = {change.name, cursor_uint(&change.file, 4) << 32,
                                     .runtime_addr = change.runtime_addr,
                                     .size_bytes = change.size_bytes};
        mapped.device |= cursor_uint(&change.file, 4);
        io_process_map(io_process_of(io, change.pid), &mapped);
    }
}

// Four for each power of two. Functions that share an SP mostly differ in the sizes that they ask
// for.
static unsigned size_class(const struct io_thread *thread)
{
    uint32_t size = thread->call && thread->call <= IO_CALL_WRITE ? thread->arguments[2] : 0;
    unsigned class = 0;
    for (; size >= 8; size /= 2)
        class += 4;
    return class + size;
}

static void take_call(struct io_source *source, struct io_process *process,
                      struct io_thread *thread, const struct ring_record *record, enum role role)
{
    struct io *io = source->base.context->io;
    const struct snapshot *user = &record->sample.user;
    struct cursor in = record->fields.raw;
    cursor_take(&in, source->id_field.offset);
    uint64_t number = io_events_take_long(&in, &source->id_field);
    uint64_t mask = user->word_size == 4 ? UINT32_MAX : UINT64_MAX;
    if (role == LEAVE) {
        int64_t result = io_events_take_long(&in, &source->id_field);
        if (thread->number != number)
            thread->call = IO_CALL_NONE;
        io_leave(io, process, thread, user->word_size == 4 ? (int32_t)result : result,
                 record->time_ns);
        return;
    }
    thread->call = io_call_of(thread->number = number, user->word_size);
    thread->mask = mask;
    for (size_t i = 0; i < IO_ARGUMENTS; i++)
        thread->arguments[i] = io_events_take_long(&in, &source->id_field) & mask;
    uint64_t site = (user->sp << CALL_BITS | number % BIT(CALL_BITS)) << IO_SIZE_BITS;
    thread->of_call = (struct io_attempt){record->time_ns, site | size_class(thread),
                                          .stack = thread->of_call.stack};
    io_enter(io, process, thread);
}

// Where devices are stacked, the same request goes to each in turn.
static void take_request(const struct io_source *source, struct io_thread *thread,
                         const struct ring_record *record)
{
    struct trace_record hit = {0};
    tracefs_read_fields(source->request_fields, REQUEST_FIELDS, &record->fields.raw, &hit);
    struct io_attempt *attempt = thread->call ? &thread->of_call : &thread->of_fault;
    attempt->device = attempt->device ?: (uint32_t)hit.values[0];
    if (attempt->device == hit.values[0] && hit.text_bytes && memchr(hit.text, 'R', hit.text_bytes))
        attempt->uncached_bytes += hit.values[1] * SECTOR_BYTES;
}

static void take_hit(struct io_source *source, struct io_process *process,
                     const struct ring_record *record, enum role role)
{
    struct io *io = source->base.context->io;
    struct io_thread *thread = io_thread_of(process, record->id.tid);
    io_settle_fault(io, thread);
    if (role == ENTER || role == LEAVE) {
        thread->of_fault = (struct io_attempt){0};
        take_call(source, process, thread, record, role);
    } else if (role == REQUEST_MADE) {
        take_request(source, thread, record);
    } else if (role == FAULT) {
        thread->of_fault = (struct io_attempt){.begin_ns = record->time_ns};
    } else if (role == MAJOR_FAULT_END) {
        thread->faulted = io_file_ref(io_process_mapped_at(process, record->fields.data_addr)
                                          ?: io->stand_ins[IO_ANY_FILE]);
        thread->of_fault.site = record->sample.user.sp << IO_SIZE_BITS;
        thread->fault_end_ns = record->time_ns;
    } else if (thread->call || role - FIRST_PATH >= IO_PATH_PROBES) {
        io_paths_read(&source->paths, role - FIRST_PATH, &record->fields.raw, &thread->path);
    }
}

static void take(struct perf_source *base, struct ring_record *record)
{
    struct io_source *source = (struct io_source *)base;
    const struct perf_context *context = base->context;
    struct io *io = context->io;
    const struct io_event *event = perf_source_find(base, record->fields.event_id);
    source->time_ns = record->time_ns;
    bool is_ours = io->launched_pid == record->id.pid ||
                   ((int32_t)record->id.tid > 0 && perf_source_thread(base, record, CLAIM_IO));
    if (!event || !is_ours || !context->on)
        return;
    struct io_process *process = io_process_of(io, record->id.pid);
    // The news of a loss comes late, and by then the process may have gone on elsewhere.
    if (process->cpu != record->cpu && process->cpu >= 0 &&
        perf_source_is_losing(base, process->cpu)) {
        io_forget(io, record->time_ns, false);
        process = io_process_of(io, record->id.pid);
    }
    process->cpu = record->cpu;
    if (record->header.type == PERF_RECORD_SAMPLE)
        take_hit(source, process, record, event->role);
    else
        take_change(io, record);
}

static void take_exit(struct perf_source *base, const struct thread *thread)
{
    io_exit(base->context->io, thread->id, !tasks_has_living(thread),
            ((struct io_source *)base)->time_ns);
}

static void after_drain(struct perf_source *base, uint64_t until_ns, bool is_last)
{
    struct io *io = base->context->io;
    if (is_last)
        io_forget(io, until_ns, true);
    else
        io_review(io, until_ns);
    if (base->context->sampler->is_flushing)
        io->sums.sent_ns = 0;
    io_sums_send(&io->sums, base->context->recorder, until_ns, is_last, !io->has_other_roots);
}

// What is missing began after the last record of that CPU, which may be long ago.
static void lose(struct perf_source *base, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)time_ns;
    recorder_losses(base->context->recorder)->io += count;
    io_forget(base->context->io, ((struct io_source *)base)->time_ns, false);
}

static void release(struct perf_source *base)
{
    io_free(base->context->io);
    base->context->io = NULL;
    io_paths_release(&((struct io_source *)base)->paths);
}

const struct perf_source_kind perf_io_source = {
    .size = sizeof(struct io_source),
    .event_size = sizeof(struct io_event),
    .spares_bystanders = true,
    .is_wanted = io_is_wanted,
    .check = check,
    .prepare = prepare,
    .open = open_for,
    .set_on = set_on,
    .after_drain = after_drain,
    .take = take,
    .take_exit = take_exit,
    .lose = lose,
    .release = release,
};
