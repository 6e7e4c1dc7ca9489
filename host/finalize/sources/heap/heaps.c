// Each probe's heap, page faults and resident sizes.
#include "host/finalize/sources/heap/process_heap.h"
#include "host/finalize/sources/heap/resident.h"
#include "host/finalize/sources/source.h"

enum {
    MAX_NAMES = 5,
    MAX_GAPS = 8,
};

static const struct metric_row metrics[] = {
    [MEMORY_ALLOCATED] = {METRIC_ALLOCATED, UNIT_BYTES, true, false, 3},
    [MEMORY_FREED] = {METRIC_FREED, UNIT_BYTES, false, true, 3},
    [MEMORY_ALLOCATIONS] = {METRIC_ALLOCATIONS, UNIT_COUNT, false, false, 3},
    [MEMORY_LIVE_AT_PEAK] = {METRIC_LIVE_AT_PEAK, UNIT_BYTES, false, false, 3},
    [MEMORY_LIVE_AT_EXIT] = {METRIC_LIVE_AT_EXIT, UNIT_BYTES, false, false, 3},
    [MEMORY_PAGE_FAULTS] = {METRIC_PAGE_FAULTS, UNIT_COUNT, true, true, 0},
};

struct heaps {
    const struct finalize_context *context;
    struct resident *resident;
    GHashTable *by_probe;
    GHashTable
        *unprobed; // the names of processes that have called exec, by their first thread's row
    GPtrArray *unprobed_names, *bypassing_names;
    bool has_probe, holds_own_fault;
    struct sample_row held; // its stack is 0 if there is none
    uint32_t held_tid, first_metric;
    Pb__Memory facts;
    Pb__Memory__Gap gaps[MAX_GAPS], *gap_list[MAX_GAPS];
};

static void *heaps_open(const struct finalize_context *context)
{
    struct heaps *heaps = g_new0(struct heaps, 1);
    heaps->context = context;
    heaps->first_metric = metrics_add(context->builder, metrics, G_N_ELEMENTS(metrics));
    heaps->resident = resident_new(context);
    heaps->by_probe = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_heap_free);
    heaps->unprobed = g_hash_table_new(NULL, NULL);
    heaps->unprobed_names = g_ptr_array_new();
    heaps->bypassing_names = g_ptr_array_new();
    pb__memory__init(&heaps->facts);
    heaps->facts.gaps = heaps->gap_list;
    return heaps;
}

static void heaps_close(void *self)
{
    struct heaps *heaps = self;
    resident_free(heaps->resident);
    g_hash_table_unref(heaps->by_probe);
    g_hash_table_unref(heaps->unprobed);
    g_ptr_array_unref(heaps->unprobed_names);
    g_ptr_array_unref(heaps->bypassing_names);
    g_free(heaps);
}

static void take_event(void *self, const Pb__Event *event)
{
    struct heaps *heaps = self;
    const struct finalize_context *context = heaps->context;
    const struct thread *thread = threads_known(context->threads, event->tid);
    if (thread && event->kind == PB__EVENT__KIND__EXEC)
        g_hash_table_insert(heaps->unprobed, GUINT_TO_POINTER(thread->row),
                            (char *)threads_process_name(context->threads, thread));
}

static bool is_operator_new(const struct code_place *place)
{
    const char *symbol = place->binary ? binary_symbol_at(place->binary, place->addr) : NULL;
    return symbol && (g_str_has_prefix(symbol, "_Znw") || g_str_has_prefix(symbol, "_Zna"));
}

// The first frame is the probe's or, under a uprobe, the allocator's.
static unsigned find_caller(const struct unwind_stack *user, bool is_uprobe)
{
    unsigned first = is_uprobe;
    while (first < user->count &&
           ((!is_uprobe && user->frames[first].place.module == user->frames[0].place.module) ||
            is_operator_new(&user->frames[first].place)))
        first++;
    return first;
}

// Keeps a stack for the record that follows it.
static void take_sample(void *self, const struct unwound *unwound)
{
    struct heaps *heaps = self;
    const struct sample *sample = unwound->sample;
    const struct unwind_stack *user = unwound->user;
    bool is_fault = unwound_is(unwound, STACK_OF_FAULTS);
    bool is_uprobe = unwound_is(unwound, STACK_OF_ALLOCATOR);
    if (!is_fault && !is_uprobe && !unwound_is(unwound, STACK_OF_PROBE))
        return;
    unsigned first = is_fault ? 0 : find_caller(user, is_uprobe);
    const char *path =
        user->count ? modules_at(heaps->context->modules, user->frames[0].place.module)->path : "";
    heaps->holds_own_fault = is_fault && strstr(path, "/" PROBE_PREFIX);
    heaps->held_tid = sample->tid;
    heaps->held = (struct sample_row){
        .time_ns = sample->time_ns,
        .stack = is_fault || first < user->count
                     ? stacks_intern_user(heaps->context->stacks, user, first)
                     : 0,
        .cpu = is_fault ? sample->cpu + 1 : 0,
    };
}

static uint32_t unsampled(const struct heaps *heaps)
{
    return stacks_push_marker(heaps->context->stacks, 0, FUNCTION_UNSAMPLED);
}

// Without its stack, an allocation still has its caller.
static struct sample_row place_of(struct heaps *heaps, const struct thread *thread,
                                  const struct trace_record *record,
                                  const struct unwind_process *process)
{
    const struct finalize_context *context = heaps->context;
    bool is_held = heaps->held_tid == record->tid && heaps->held.time_ns == record->time_ns;
    struct sample_row place =
        is_held ? heaps->held : (struct sample_row){.time_ns = record->time_ns};
    heaps->held.stack = 0;
    struct unwind_frame caller = {0};
    if (!place.stack && record->values[5] &&
        process->locate(process->context, (record->values[5] & process->code_addr_mask) - 1,
                        &caller.place))
        place.stack = stacks_push_user(
            context->stacks, stacks_push_marker(context->stacks, 0, FUNCTION_TRUNCATED), &caller);
    place.stack = place.stack ?: unsampled(heaps);
    place.thread = threads_row_at(context->threads, thread, record->time_ns);
    place.tags = builder_tags(context->builder, 0, 0, thread->task);
    return place;
}

static struct process_heap *process_heap_of(struct heaps *heaps, const struct thread *thread,
                                            const struct trace_record *record)
{
    void *probe = GUINT_TO_POINTER(record->values[0]);
    struct process_heap *heap = g_hash_table_lookup(heaps->by_probe, probe);
    uint32_t row = threads_row_at(heaps->context->threads, thread, record->time_ns);
    if (!heap)
        g_hash_table_insert(heaps->by_probe, probe,
                            heap = process_heap_new(heaps->context->builder, heaps->first_metric,
                                                    row, unsampled(heaps), record->time_ns));
    const struct account *account = heaps->context->account;
    if (account->windows->len && account->kept_from_ns)
        process_heap_leave_out_past(heap);
    heaps->has_probe = true;
    return heap;
}

static void add_name(GPtrArray *names, const char *name)
{
    if (names->len < MAX_NAMES && !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, (char *)name);
}

static void take_probe(struct heaps *heaps, const struct thread *thread,
                       const struct trace_record *record)
{
    if (record->values[1] & PROBE_LOST_CHILD) {
        g_autofree char *name =
            g_strconcat("a child of ", threads_process_name(heaps->context->threads, thread), NULL);
        add_name(heaps->unprobed_names, builder_text(heaps->context->builder, name));
    }
    if (!(record->values[1] & PROBE_TRACKS_HEAP))
        return;
    process_heap_of(heaps, thread, record);
    g_hash_table_remove(heaps->unprobed, GUINT_TO_POINTER(thread->row));
    if (record->values[1] & PROBE_IS_BYPASSED)
        add_name(heaps->bypassing_names, threads_process_name(heaps->context->threads, thread));
}

static void take_totals(struct heaps *heaps, const struct thread *thread,
                        const struct trace_record *record)
{
    void *probe = GUINT_TO_POINTER(record->values[0]);
    // A probe that only collects annotations has counted nothing.
    if (!record->values[3] && !g_hash_table_contains(heaps->by_probe, probe))
        return;
    struct process_heap *heap = process_heap_of(heaps, thread, record);
    process_heap_take_totals(heap, record);
    if (record->values[5] & HEAP_IS_FINAL) {
        process_heap_close(heap, record->time_ns, &heaps->facts);
        g_hash_table_remove(heaps->by_probe, probe);
    }
}

static void take_gap(struct heaps *heaps, const struct trace_record *record)
{
    g_autofree char *path = g_strndup(record->text ?: "", record->text_bytes);
    size_t count = heaps->facts.n_gaps;
    for (size_t i = 0; i < count; i++)
        if (heaps->gaps[i].reason == record->values[3] && g_str_equal(heaps->gaps[i].path, path))
            return;
    if (count == MAX_GAPS)
        return;
    Pb__Memory__Gap *gap = heaps->gap_list[heaps->facts.n_gaps++] = &heaps->gaps[count];
    pb__memory__gap__init(gap);
    gap->reason = record->values[3];
    gap->path = builder_text(heaps->context->builder, path);
}

static void take_uprobes(struct heaps *heaps, const struct trace_record *record)
{
    const Pb__Started *started = heaps->context->account->started;
    heaps->facts.has_uprobes = heaps->has_probe = true;
    heaps->facts.uprobe_ns = record->values[0];
    heaps->facts.uprobe_permille = MIN(record->values[1], 1000);
    heaps->facts.uprobe_end = record->values[2];
    heaps->facts.uprobe_end_ns =
        started ? record->time_ns - MIN(started->time_ns, record->time_ns) : 0;
}

static void take_record(void *self, const struct source_record *seen)
{
    struct heaps *heaps = self;
    const struct trace_record *record = seen->record;
    const struct unwind_process *process = seen->process;
    if (record->kind == TRACE_UPROBES && record->values[3])
        take_gap(heaps, record);
    else if (record->kind == TRACE_UPROBES)
        take_uprobes(heaps, record);
    if (record->kind < TRACE_RSS || record->kind > TRACE_TOTALS)
        return;
    struct builder *builder = heaps->context->builder;
    const struct thread *thread = threads_find(heaps->context->threads, record->tid);
    struct sample_row place;
    switch (record->kind) {
    case TRACE_RSS:
        resident_add(heaps->resident, thread, record->time_ns, record->values[0],
                     record->values[1]);
        break;
    case TRACE_FAULTS:
        place = place_of(heaps, thread, record, process);
        place.metric = heaps->first_metric + MEMORY_PAGE_FAULTS;
        place.weight = record->values[0];
        if (!heaps->holds_own_fault)
            builder_add_sample(builder, &place);
        heaps->holds_own_fault = false;
        break;
    case TRACE_PROBE:
        take_probe(heaps, thread, record);
        break;
    case TRACE_ALLOCATE:
        place = place_of(heaps, thread, record, process);
        process_heap_allocate(process_heap_of(heaps, thread, record), record, &place);
        break;
    case TRACE_FREE:
        process_heap_free_block(process_heap_of(heaps, thread, record), record);
        break;
    default:
        take_totals(heaps, thread, record);
    }
}

static void finish(void *self, Pb__Target *target)
{
    struct heaps *heaps = self;
    resident_finish(heaps->resident, target->end_ns);
    heaps->facts.peak_rss_bytes = resident_peak(heaps->resident);
    heaps->facts.rss_growth_bytes = heaps->facts.has_uprobes ? resident_growth(heaps->resident) : 0;
    GHashTableIter all;
    g_hash_table_iter_init(&all, heaps->by_probe);
    for (void *heap; g_hash_table_iter_next(&all, NULL, &heap);)
        process_heap_close(heap, target->end_ns, &heaps->facts);
    g_hash_table_iter_init(&all, heaps->unprobed);
    for (void *row, *name; g_hash_table_iter_next(&all, &row, &name);) {
        const struct builder *builder = heaps->context->builder;
        const Pb__Thread *thread = builder_row(builder, TABLE_THREADS, GPOINTER_TO_UINT(row));
        if (!((Pb__Process *)builder_row(builder, TABLE_PROCESSES, thread->process))->is_bystander)
            add_name(heaps->unprobed_names, name);
    }
    for (enum memory_metric metric = 0; metric < MEMORY_PAGE_FAULTS && !heaps->has_probe; metric++)
        metrics_withdraw(heaps->context->builder, heaps->first_metric + metric,
                         "the probe was not loaded");
    for (enum memory_metric metric = MEMORY_LIVE_AT_PEAK;
         metric <= MEMORY_LIVE_AT_EXIT && heaps->facts.uprobe_end; metric++)
        metrics_withdraw(heaps->context->builder, heaps->first_metric + metric,
                         "frees were not followed to the end");
    heaps->facts.unprobed = (char **)heaps->unprobed_names->pdata;
    heaps->facts.n_unprobed = heaps->unprobed_names->len;
    heaps->facts.bypassing = (char **)heaps->bypassing_names->pdata;
    heaps->facts.n_bypassing = heaps->bypassing_names->len;
    target->memory = &heaps->facts;
    if (target->is_trimmed && heaps->context->account->windows->len)
        account_add_note(
            heaps->context->account, target,
            "In a flight recorder's window, the heap's figures are of the blocks that were "
            "allocated within it, and Live at Exit is what was left of them at its end. The peaks "
            "may lie before it.");
    else if (target->is_trimmed)
        account_add_note(
            heaps->context->account, target,
            "Processes that ended before the kept part are left out, and so are earlier "
            "page faults. The others' heap totals are those of their whole lives, and "
            "what they allocated earlier is [unsampled].");
}

const struct source source_heap = {
    .name = "heap",
    .description = "Allocations, page faults and resident memory",
    .agent_sources = AGENT_HEAP,
    .open = heaps_open,
    .close = heaps_close,
    .take_event = take_event,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
