// The heaps of processes that were already running. Each hit of a uprobe is a small record, and
// each entry of an allocator also has a stack, in a ring of its own that may overflow.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/sources/heap/calls.h"
#include "agent/sources/perf/source.h"
#include "proto/clock.h"

#define REVIEW_NS (200 * NS_PER_MS)
#define TOTALS_NS (20 * NS_PER_MS)

enum {
    RING_BYTES = 1 << 20,
    USUAL_STACK_BYTES = 8 << 10,
    MAX_PERMILLE = 500, // of a thread's time, beyond which it would run at under half its speed
};

struct heap {
    struct heap *next;
    struct task_id id; // of the last thread that used it
    uint64_t told_sum; // of its totals, to see whether they have changed
    struct blocks blocks;
};

struct caller {
    struct caller *next;
    struct heap *heap;
    uint32_t tid;
    uint64_t cost_ns; // since the last review
    struct heap_call call;
};

struct running_heaps {
    struct perf_source *sources[2]; // without stacks, and with
    struct uprobes uprobes;
    enum heap_gap *gaps; // for each of the Start's files
    struct heap *heaps;
    struct caller *callers;
    uint32_t heap_count, permille;
    enum uprobe_end end;
    bool has_told_gaps;
    uint64_t cost_ns, review_ns, totals_ns;
    struct heap_calls calls;
};

static bool is_wanted(const struct perf_context *context)
{
    return context->start->n_heap_files;
}

static struct running_heaps *share(struct perf_source *source, bool has_stack)
{
    struct perf_context *context = source->context;
    struct running_heaps *all = context->running_heaps;
    if (!all) {
        all = context->running_heaps = must_alloc(sizeof *all);
        all->gaps = must_alloc(context->start->n_heap_files * sizeof *all->gaps);
        all->calls.recorder = context->recorder;
        all->calls.exact_bytes = context->start->exact_bytes;
    }
    all->sources[has_stack] = source;
    source->attr.sample_type |= PERF_SAMPLE_RAW;
    source->attr.sample_period = 1;
    // They are not switched, since it is the breakpoints that cost, and a pause must not hide a
    // free.
    source->attr.disabled = 0;
    return all;
}

static void prepare_hits(struct perf_source *source)
{
    source->attr = perf_source_attr(source->context, 0);
    source->attr.comm = source->attr.comm_exec = 1; // a heap ends at exec
    share(source, false);
}

static void prepare_stacks(struct perf_source *source)
{
    const struct perf_context *context = source->context;
    source->attr = perf_source_stack_attr(context, 0,
                                          MIN(context->sampler->started.stack_bytes,
                                              context->start->stack_bytes ?: USUAL_STACK_BYTES));
    source->attr.sample_type &= ~PERF_SAMPLE_CALLCHAIN;
    share(source, true);
}

// Opened for a whole CPU, it would slow every process that has the same C library.
static bool open_for(struct perf_source *source, int tid)
{
    struct running_heaps *all = source->context->running_heaps;
    if (tid <= 0 || all->end)
        return true;
    if (!all->review_ns) {
        uprobes_define(&all->uprobes, recorder_files(source->context->recorder),
                       source->context->start, all->gaps);
        all->review_ns = system_now_ns();
    }
    char filter[16] = "";
    if (source == all->sources[true])
        snprintf(filter, sizeof filter, "kind<%d", HEAP_AT_FREE);
    PERF_EACH_CPU (cpu, source->context)
        if (all->uprobes.id &&
            !perf_source_add_tracepoint(source, &source->attr, all->uprobes.id, filter, tid,
                                        *cpu) &&
            errno != ENODEV)
            return false;
    return true;
}

static void close_events(struct running_heaps *all)
{
    for (int has_stack = 0; has_stack < 2; has_stack++)
        if (all->sources[has_stack])
            perf_source_close_events(all->sources[has_stack]);
}

static void tell_gaps(const struct running_heaps *all, const Pb__Start *start, uint64_t time_ns)
{
    for (size_t i = 0; i < start->n_heap_files; i++) {
        struct file_extent extent;
        const struct files *files = recorder_files(all->calls.recorder);
        int fd = all->gaps[i] ? files_open(files, start->heap_files[i]->id, &extent) : -1;
        const char *path = fd >= 0 ? files_path(files, start->heap_files[i]->id) : "";
        fd_close(&fd);
        if (all->gaps[i])
            recorder_trace(
                all->calls.recorder,
                &(struct trace_record){
                    TRACE_UPROBES, 0, time_ns, 4, {0, 0, 0, all->gaps[i]}, path, strlen(path)});
    }
}

static void tell(struct running_heaps *all, uint64_t time_ns, bool is_last)
{
    for (struct caller *caller = all->callers; caller && is_last && !all->end;
         caller = caller->next)
        heap_call_end(&all->calls, &caller->call, &caller->heap->blocks,
                      (struct trace_record){.tid = caller->tid, .time_ns = time_ns});
    for (struct heap *heap = all->heaps; heap; heap = heap->next) {
        const struct blocks *blocks = &heap->blocks;
        uint64_t sum = blocks->allocations + blocks->freed_bytes + blocks->missed;
        uint32_t tid = tasks_find(recorder_tasks(all->calls.recorder), heap->id.tid) ? heap->id.tid
                                                                                     : heap->id.pid;
        if (is_last || sum != heap->told_sum)
            blocks_tell_totals(blocks, false, (struct trace_record){.tid = tid, .time_ns = time_ns},
                               all->calls.recorder);
        heap->told_sum = sum;
    }
    recorder_trace(all->calls.recorder,
                   &(struct trace_record){TRACE_UPROBES, 0, time_ns, 3,
                                          .values = {all->cost_ns, all->permille, all->end}});
    all->totals_ns = time_ns;
}

static void give_up(struct running_heaps *all, enum uprobe_end end, uint64_t time_ns)
{
    if (all->end)
        return;
    all->end = end;
    tell(all, time_ns, true);
    close_events(all);
}

static struct heap **link_to_heap(struct running_heaps *all, uint32_t pid)
{
    struct heap **link = &all->heaps;
    while (*link && (*link)->id.pid != pid)
        link = &(*link)->next;
    return link;
}

static struct caller **link_to_caller(struct running_heaps *all, uint32_t tid)
{
    struct caller **link = &all->callers;
    while (*link && (*link)->tid != tid)
        link = &(*link)->next;
    return link;
}

static struct caller *caller_of(struct running_heaps *all, struct task_id id)
{
    struct heap **heap = link_to_heap(all, id.pid);
    if (!*heap) {
        *heap = must_alloc(sizeof **heap);
        (*heap)->blocks.number = ++all->heap_count;
    }
    (*heap)->id = id;
    struct caller **link = link_to_caller(all, id.tid);
    *link = *link ?: must_alloc(sizeof **link);
    (*link)->tid = id.tid;
    (*link)->heap = *heap;
    return *link;
}

static void drop_caller(struct caller **link)
{
    struct caller *caller = *link;
    *link = caller->next;
    buffer_release(&caller->call.stack);
    free(caller);
}

static void drop_heap(struct heap **link)
{
    struct heap *heap = *link;
    *link = heap->next;
    blocks_release(&heap->blocks);
    free(heap);
}

static void end_caller(struct running_heaps *all, struct caller **link, struct trace_record moment)
{
    if (!all->end)
        heap_call_end(&all->calls, &(*link)->call, &(*link)->heap->blocks, moment);
    all->cost_ns += (*link)->cost_ns;
    drop_caller(link);
}

static void end_heap(struct running_heaps *all, struct heap **link, struct trace_record moment)
{
    if (!*link)
        return;
    for (struct caller **caller = &all->callers; *caller;)
        if ((*caller)->heap == *link)
            end_caller(all, caller, moment);
        else
            caller = &(*caller)->next;
    blocks_tell_totals(&(*link)->blocks, true, moment, all->calls.recorder);
    drop_heap(link);
}

static void take(struct perf_source *source, struct ring_record *record)
{
    struct running_heaps *all = source->context->running_heaps;
    bool has_stack = source == all->sources[true];
    if (record->header.type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
        end_heap(all, link_to_heap(all, record->id.pid),
                 (struct trace_record){.tid = record->id.pid, .time_ns = record->time_ns});
    const struct thread *thread =
        record->header.type == PERF_RECORD_SAMPLE && !all->end
            ? perf_source_thread(source, record, has_stack ? CLAIM_HEAP_STACKS : CLAIM_HEAP)
            : NULL;
    if (!thread)
        return;
    struct caller *caller = caller_of(all, thread->id);
    struct uprobe_hit hit = uprobes_read(&all->uprobes, &record->fields.raw);
    if (!has_stack)
        caller->cost_ns += hit.kind == HEAP_AT_RETURN ? all->uprobes.return_ns : all->calls.hit_ns;
    if (!source->context->on && hit.kind != HEAP_AT_REALLOC && hit.kind < HEAP_AT_FREE)
        return;
    if (!source->context->on && hit.kind == HEAP_AT_REALLOC)
        hit.kind = HEAP_AT_FREE;
    if (!heap_call_take(&all->calls, &caller->call, &caller->heap->blocks, &hit, record, has_stack))
        give_up(all, UPROBES_TOO_MANY_BLOCKS, record->time_ns);
}

// A process's heap goes with its last thread, and until then is told of through one that lives.
static void take_exit(struct perf_source *source, const struct thread *thread)
{
    struct running_heaps *all = source->context->running_heaps;
    struct trace_record moment = {.tid = thread->id.tid, .time_ns = system_now_ns()};
    struct caller **caller = link_to_caller(all, thread->id.tid);
    if (*caller)
        end_caller(all, caller, moment);
    struct heap **heap = link_to_heap(all, thread->id.pid);
    if (*heap)
        (*heap)->id.tid = thread->id.pid;
    if (!tasks_has_living(thread))
        end_heap(all, heap, moment);
}

static void review(struct running_heaps *all, uint64_t now_ns)
{
    for (struct caller *caller = all->callers; caller; caller = caller->next) {
        all->cost_ns += caller->cost_ns;
        all->permille =
            MAX(all->permille,
                MIN(1000 * caller->cost_ns / MAX(now_ns - all->review_ns, REVIEW_NS), 1000));
        caller->cost_ns = 0;
    }
    all->review_ns = now_ns;
}

static void after_drain(struct perf_source *source, uint64_t until_ns, bool is_last)
{
    struct running_heaps *all = source->context->running_heaps;
    // Also at the end, since a ring buffer drops the beginning.
    if (!all->has_told_gaps || is_last)
        tell_gaps(all, source->context->start, until_ns);
    all->has_told_gaps = true;
    if (!all->uprobes.id || all->end)
        return;
    PERF_EACH_CPU (cpu, source->context)
        if (is_last && perf_source_is_losing(source, *cpu))
            give_up(all, UPROBES_LOST_RECORDS, until_ns);
    if (is_last || until_ns - all->review_ns >= REVIEW_NS)
        review(all, until_ns);
    if (all->permille > MAX_PERMILLE && !is_last)
        give_up(all, UPROBES_TOO_SLOW, until_ns);
    else if (!all->end && (is_last || until_ns - all->totals_ns >= TOTALS_NS))
        tell(all, until_ns, is_last);
}

static void lose_hits(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)cpu, (void)count;
    review(source->context->running_heaps, time_ns);
    give_up(source->context->running_heaps, UPROBES_LOST_RECORDS, time_ns);
}

static void lose_stacks(struct perf_source *source, int cpu, uint64_t time_ns, uint64_t count)
{
    (void)source, (void)cpu, (void)time_ns, (void)count;
}

// The event can be removed only once both sources have closed theirs.
static void release(struct perf_source *source)
{
    struct running_heaps *all = source->context->running_heaps;
    all->sources[source == all->sources[true]] = NULL;
    if (all->sources[false] || all->sources[true])
        return;
    uprobes_remove(&all->uprobes);
    while (all->callers)
        drop_caller(&all->callers);
    while (all->heaps)
        drop_heap(&all->heaps);
    free(all->gaps);
    free(all);
    source->context->running_heaps = NULL;
}

const struct perf_source_kind perf_heap_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct perf_event),
    .ring_bytes = RING_BYTES,
    .spares_bystanders = true,
    .ignores_pauses = true,
    .is_wanted = is_wanted,
    .prepare = prepare_hits,
    .open = open_for,
    .after_drain = after_drain,
    .take = take,
    .take_exit = take_exit,
    .lose = lose_hits,
    .release = release,
};

const struct perf_source_kind perf_heap_stack_source = {
    .size = sizeof(struct perf_source),
    .event_size = sizeof(struct perf_event),
    .spares_bystanders = true,
    .ignores_pauses = true,
    .is_wanted = is_wanted,
    .prepare = prepare_stacks,
    .open = open_for,
    .take = take,
    .lose = lose_stacks,
    .release = release,
};
