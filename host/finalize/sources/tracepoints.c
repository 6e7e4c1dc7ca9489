// The hits of the tracepoints that the user named, as a metric each. A hit comes as a record, which
// counts, and as a stack, which may have been dropped. Either may be first. Both bear the
// fields, so a stack never gets those of another hit.
#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/finalize/sources/source.h"

enum {
    MAIN_TRACEPOINTS = 2, // a narrow terminal shows no more
    // Between the two halves of a hit, at most: a hypervisor may take the CPU there.
    PAIR_NS = 50000000,
};

// Half of a hit.
struct half {
    struct sample_row row; // its weight is 0 if there is none
    bool is_stack;
    uint32_t fields, task; // labels
};

struct tracepoints {
    const struct finalize_context *context;
    Pb__Tracepoint *const *all;
    size_t count;
    uint32_t first_metric;
    struct pair_map rows;  // by thread, tracepoint and fields
    uint32_t stack_fields; // the label of those that came for the next stack
    GArray *halves;
};

static void *tracepoints_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || !started->n_tracepoints || started->n_metrics)
        return NULL;
    struct tracepoints points = {context, started->tracepoints,
                                 MIN(started->n_tracepoints, MAX_TRACEPOINTS),
                                 builder_count(context->builder, TABLE_METRICS),
                                 .halves = g_array_new(false, true, sizeof(struct half))};
    for (size_t i = 0; i < points.count; i++)
        metrics_add(context->builder,
                    &(struct metric_row){points.all[i]->name, UNIT_COUNT,
                                         .is_minor = i >= MAIN_TRACEPOINTS},
                    1);
    return g_memdup2(&points, sizeof points);
}

static void tracepoints_close(void *self)
{
    struct tracepoints *points = self;
    pair_map_release(&points->rows);
    g_array_unref(points->halves);
    g_free(points);
}

// A stack whose record was lost is one of the losses that the agent counted.
static void add(const struct tracepoints *points, const struct half *record,
                const struct half *stack)
{
    const struct finalize_context *context = points->context;
    if (!record->row.weight || record->is_stack)
        return;
    struct sample_row row = stack ? stack->row : record->row;
    row.stack = row.stack ?: stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED);
    if (record->fields || !stack)
        row.tags = builder_tag(context->builder, PB__TAGS__KIND__EVENT_FIELDS, record->fields,
                               record->task);
    builder_add_sample(context->builder, &row);
}

static void take_half(struct tracepoints *points, const struct thread *thread, uint64_t index,
                      struct half new)
{
    bool added;
    uint32_t *row = pair_map_slot(&points->rows, thread->number, index << 32 | new.fields, &added);
    if (added)
        *row = g_array_set_size(points->halves, points->halves->len + 1)->len - 1;
    struct half *old = &g_array_index(points->halves, struct half, *row);
    new.row.metric = points->first_metric + index;
    new.row.weight = 1;
    bool is_pair = old->row.weight &&
                   old->is_stack != new.is_stack &&new.row.time_ns - old->row.time_ns < PAIR_NS;
    if (is_pair)
        add(points, old->is_stack ? &new : old, old->is_stack ? old : &new);
    else
        add(points, old, NULL);
    *old = is_pair ? (struct half){0} : new;
}

// As in "orig_cpu=0 dest_cpu=1".
static uint32_t label_fields(struct builder *builder, const Pb__Tracepoint *point,
                             const struct trace_record *record)
{
    size_t count = MIN(MIN(point->n_fields, point->n_field_kinds), MAX_TRACEPOINT_FIELDS);
    if (!count)
        return 0;
    g_autoptr(GString) text = g_string_new("");
    for (size_t i = 0; i < count; i++) {
        uint64_t value = record->values[1 + i];
        g_string_append_printf(text, "%s%s=", i ? " " : "", point->fields[i]);
        if (point->field_kinds[i] == PB__TRACEPOINT__FIELD_KIND__TEXT)
            g_string_append_len(text, record->text, record->text_bytes);
        else if (point->field_kinds[i] == PB__TRACEPOINT__FIELD_KIND__SIGNED)
            g_string_append_printf(text, "%" PRId64, (int64_t)unzigzag(value));
        else
            g_string_append_printf(text, "%" PRIu64, value);
    }
    return builder_label(builder, text->str, text->len);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct tracepoints *points = self;
    const struct trace_record *record = seen->record;
    uint64_t index = record->values[0];
    if (record->kind == TRACE_STACK_FIELDS && index < points->count)
        points->stack_fields = label_fields(points->context->builder, points->all[index], record);
    if (record->kind != TRACE_TRACEPOINT || index >= points->count)
        return;
    const struct thread *thread = threads_find(points->context->threads, record->tid);
    take_half(points, thread, index,
              (struct half){{record->time_ns, .thread = thread->row},
                            false,
                            label_fields(points->context->builder, points->all[index], record),
                            thread->task});
}

static void take_sample(void *self, const struct unwound *unwound)
{
    struct tracepoints *points = self;
    uint64_t index =
        unwound_is(unwound, STACK_OF_TRACEPOINT) ? unwound->role->values[2] : UINT64_MAX;
    if (index < points->count)
        take_half(points, unwound->thread, index,
                  (struct half){unwound->place, true,
                                .fields = points->all[index]->n_fields ? points->stack_fields : 0});
}

static void finish(void *self, Pb__Target *target)
{
    (void)target;
    const struct tracepoints *points = self;
    for (size_t i = 0; i < points->halves->len; i++)
        add(points, &g_array_index(points->halves, struct half, i), NULL);
}

const struct source source_tracepoints = {
    .is_always_open = true,
    .open = tracepoints_open,
    .close = tracepoints_close,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
