#include "agent/sources/perf/tracepoints.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "agent/sources/perf/tracefs.h"
#include "proto/format.h"

extern const struct perf_source_kind perf_tracepoint_source;

enum {
    NAME_BYTES = 128,
    MAX_STACK_BYTES = 32 << 10,
};

struct tracepoint {
    Pb__Tracepoint told;
    unsigned id;
    struct tracefs_field fields[MAX_TRACEPOINT_FIELDS];
    Pb__Tracepoint__FieldKind kinds[MAX_TRACEPOINT_FIELDS];
    char name[NAME_BYTES];
};

struct tracepoints {
    Pb__Tracepoint *told[MAX_TRACEPOINTS];
    struct tracepoint all[MAX_TRACEPOINTS];
};

struct tracepoint_event {
    struct perf_event base;
    size_t index;
};

struct search {
    struct perf_context *context;
    struct problem *problem;
    int fd;
    const Pb__Tracepoint *asked;
    bool has_match;
};

// Up to the end of either, or to a colon in the pattern.
static bool matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *from = NULL;
    while (*name)
        if (*pattern == '*') {
            after_star = ++pattern;
            from = name;
        } else if (*pattern == *name) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++from;
        } else {
            return false;
        }
    pattern += strspn(pattern, "*");
    return !*pattern || *pattern == ':';
}

// `event` is its path in tracefs.
static bool add(struct search *search, const char *event)
{
    Pb__Started *started = &search->context->sampler->started;
    unsigned id = tracefs_id(search->fd, event), texts = 0, index = 0;
    search->has_match |= id;
    while (index < started->n_tracepoints && search->context->tracepoints->all[index].id != id)
        index++;
    // If it is named twice, the name with fields holds.
    if (!id || (index < started->n_tracepoints && !search->asked->n_fields))
        return true;
    if (index == MAX_TRACEPOINTS)
        return problem_set(search->problem, "more than %d tracepoints match. Name fewer.",
                           MAX_TRACEPOINTS);
    struct tracepoint *new = &search->context->tracepoints->all[index];
    *new = (struct tracepoint){*search->asked, .id = id};
    *strchr(strcpy(new->name, event), '/') = ':'; // NOLINT: both have NAME_BYTES
    new->told.name = new->name;
    new->told.field_kinds = new->kinds;
    new->told.n_field_kinds = MIN(new->told.n_fields, MAX_TRACEPOINT_FIELDS);
    for (size_t i = 0; i < new->told.n_field_kinds; i++) {
        struct tracefs_field *field = &new->fields[i];
        if (!tracefs_find_field(search->fd, event, new->told.fields[i], field))
            return problem_set(search->problem,
                               "%s has no number or text named %s. With tracefs mounted, see "
                               "/sys/kernel/tracing/events/%s/format.",
                               new->name, new->told.fields[i], event);
        if ((texts += field->is_text) > 1)
            return problem_set(search->problem, "only one field of %s may be a text. Leave out %s.",
                               new->name, new->told.fields[i]);
        new->kinds[i] = field->is_text ? PB__TRACEPOINT__FIELD_KIND__TEXT : field->is_signed;
    }
    started->tracepoints[index] = &new->told;
    started->n_tracepoints += index == started->n_tracepoints;
    return true;
}

// The systems with "", and the events of one with "SYSTEM/".
static bool add_matches(struct search *search, const char *folder, const char *pattern)
{
    char path[NAME_BYTES];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", search->fd, folder);
    DIR *dir = opendir(path);
    bool is_fine = true;
    for (const struct dirent *entry; dir && is_fine && (entry = readdir(dir));)
        if (*entry->d_name != '.' && matches(pattern, entry->d_name) &&
            snprintf(path, sizeof path, "%s%s%s", folder, entry->d_name, *folder ? "" : "/") <
                NAME_BYTES)
            is_fine = *folder ? add(search, path)
                              : add_matches(search, path, (strchr(pattern, ':') ?: ":") + 1);
    if (dir)
        closedir(dir);
    return is_fine;
}

bool tracepoints_resolve(struct perf_context *context, struct problem *problem)
{
    const Pb__Start *start = context->start;
    if (!start->n_tracepoints)
        return true;
    context->tracepoints = must_alloc(sizeof *context->tracepoints);
    context->sampler->started.tracepoints = context->tracepoints->told;
    struct search search = {context, problem, .fd = tracefs_open()};
    bool is_fine =
        search.fd >= 0 ||
        problem_set(problem, "tracepoints take root and a kernel with " TRACEPOINT_OPTIONS
                             ". Rerun with -sudo.");
    for (size_t i = 0; i < start->n_tracepoints && is_fine; i++) {
        search.asked = start->tracepoints[i];
        search.has_match = false;
        is_fine =
            add_matches(&search, "", search.asked->name) &&
            (search.has_match || problem_set(problem,
                                             "it has no tracepoint %s that this user may read. "
                                             "/sys/kernel/tracing/available_events lists them.",
                                             search.asked->name));
    }
    fd_close(&search.fd);
    return is_fine;
}

static bool is_wanted(const struct perf_context *context)
{
    return context->tracepoints;
}

// Without its period, a tracepoint that counts nanoseconds would fire for each of them.
static void prepare(struct perf_source *source)
{
    const struct perf_context *context = source->context;
    struct perf_event_attr *attr = &source->attr;
    *attr = source->kind == &perf_tracepoint_source
                ? perf_source_attr(context, 0)
                : perf_source_stack_attr(
                      context, 0, MIN(context->sampler->started.stack_bytes, MAX_STACK_BYTES));
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW;
    attr->sample_period = 1;
    attr->exclude_kernel = 0;
}

static bool open_for(struct perf_source *source, int tid)
{
    for (size_t index = 0; index < source->context->sampler->started.n_tracepoints; index++) {
        size_t first = perf_source_count(source);
        source->attr.config = source->context->tracepoints->all[index].id;
        if (!perf_source_add_each(source, tid, false))
            return false;
        while (first < perf_source_count(source))
            ((struct tracepoint_event *)perf_source_event(source, first++))->index = index;
    }
    // Outside the kernel, most would never fire.
    errno = EACCES;
    return !source->attr.exclude_kernel;
}

static void take(struct perf_source *source, struct ring_record *record)
{
    const struct perf_context *context = source->context;
    const struct tracepoint_event *event = perf_source_find(source, record->fields.event_id);
    bool has_stack = source->kind != &perf_tracepoint_source;
    if (!event || record->header.type != PERF_RECORD_SAMPLE)
        return;
    struct thread *thread =
        !record->id.tid && context->start->system_wide
            ? tasks_discover(context->tasks, (struct task_id){INTERRUPTS_TID, INTERRUPTS_TID})
            : perf_source_thread(source, record,
                                 has_stack ? CLAIM_TRACEPOINT_STACKS : CLAIM_TRACEPOINTS);
    if (!thread)
        return;
    struct trace_record hit = {has_stack ? TRACE_STACK_FIELDS : TRACE_TRACEPOINT, thread->id.tid,
                               record->time_ns, 1, .values = {event->index}};
    const struct tracepoint *point = &context->tracepoints->all[event->index];
    tracefs_read_fields(point->fields, point->told.n_field_kinds, &record->fields.raw, &hit);
    if (!has_stack || hit.count > 1)
        recorder_trace(context->recorder, &hit);
    if (has_stack)
        perf_source_record(
            source, thread, record,
            &(struct trace_record){TRACE_STACK, hit.tid, hit.time_ns, 3,
                                   .values = {STACK_OF_TRACEPOINT, 0, event->index}});
}

// Those hits are still counted, as [unsampled].
static void lose_stacks(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)source, (void)cpu, (void)time_ns, (void)count;
}

static void lose(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)time_ns;
    recorder_losses(source->context->recorder)->tracepoints += count;
}

const struct perf_source_kind perf_tracepoint_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct tracepoint_event),
    .ring_bytes = 2 << 20,
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .take = take,
    .lose = lose,
};

const struct perf_source_kind perf_tracepoint_stack_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct tracepoint_event),
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_for,
    .take = take,
    .lose = lose_stacks,
};
