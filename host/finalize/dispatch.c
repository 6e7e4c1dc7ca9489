#include "host/finalize/dispatch.h"

enum {
    MAX_SOURCES = 32,
    MAX_FILE_LINES = 4096,
};

struct open_source {
    const struct source *kind;
    void *self;
};

struct polled {
    GPtrArray *lines;
    uint64_t read_ns;
};

static void free_polled(void *polled)
{
    g_ptr_array_unref(((struct polled *)polled)->lines);
    g_free(polled);
}

struct dispatch {
    const struct finalize_context *context;
    struct open_source open[MAX_SOURCES]; // ends at the first without a kind
    GHashTable *files;                    // each polled one's struct polled, by its index
    struct trace_record sum;              // the last record, if that was a TRACE_SUM
    bool is_paused;
};

#define EACH_WITH(function, source, dispatch)                                                      \
    for (const struct open_source *(source) = (dispatch)->open; (source)->kind; (source)++)        \
        if ((source)->kind->function)

struct dispatch *dispatch_new(const struct finalize_context *context)
{
    struct dispatch *dispatch = g_new0(struct dispatch, 1);
    dispatch->context = context;
    dispatch->files = g_hash_table_new_full(NULL, NULL, NULL, free_polled);
    const struct account *account = context->account;
    if (account->started && account->started->sees_bystanders)
        threads_expect_bystanders(context->threads,
                                  account->kept_from_ns ? 0 : account->started->pid);
    g_autofree const struct source **named = sources_of_recording(context->account);
    for (size_t i = 0, count = 0; all_sources[i]; i++) {
        bool is_wanted = all_sources[i]->is_always_open;
        for (size_t j = 0; named[j]; j++)
            is_wanted |= named[j] == all_sources[i];
        uint32_t metric = builder_count(context->builder, TABLE_METRICS);
        void *self = is_wanted ? all_sources[i]->open(context) : NULL;
        if (self)
            dispatch->open[count++] = (struct open_source){all_sources[i], self};
        for (; metric < builder_count(context->builder, TABLE_METRICS); metric++)
            ((Pb__Metric *)builder_row(context->builder, TABLE_METRICS, metric))->leads &=
                all_sources[i] == named[0];
    }
    return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    EACH_WITH (open, source, dispatch)
        (source->kind->close ?: g_free)(source->self);
    g_hash_table_unref(dispatch->files);
    g_free(dispatch);
}

void dispatch_event(struct dispatch *dispatch, const Pb__Event *event)
{
    EACH_WITH (expect_event, source, dispatch)
        source->kind->expect_event(source->self, event);
    threads_take_event(dispatch->context->threads, event);
    EACH_WITH (take_event, source, dispatch)
        source->kind->take_event(source->self, event);
}

static void take_file_record(struct dispatch *dispatch, const struct trace_record *record)
{
    const Pb__Header *header = dispatch->context->account->header;
    uint64_t index = record->values[0], number = record->values[1];
    if (!header || index >= header->n_polled || number > MAX_FILE_LINES)
        return;
    struct polled *polled = g_hash_table_lookup(dispatch->files, GUINT_TO_POINTER(index));
    if (!polled) {
        g_hash_table_insert(dispatch->files, GUINT_TO_POINTER(index),
                            polled = g_new0(struct polled, 1));
        polled->lines = g_ptr_array_new_null_terminated(1, g_free, true);
    }
    GPtrArray *lines = polled->lines;
    if (record->kind == TRACE_FILE_LINE && number <= lines->len) {
        if (number < lines->len)
            g_ptr_array_remove_index(lines, number);
        g_ptr_array_insert(lines, number, g_strndup(record->text, record->text_bytes));
    }
    if (record->kind != TRACE_FILE_READ || number > lines->len)
        return;
    g_ptr_array_set_size(lines, number);
    struct source_file file = {header->polled[index]->path, record->time_ns, (char **)lines->pdata,
                               0};
    if (polled->read_ns && polled->read_ns < record->time_ns && !dispatch->is_paused)
        file.span_ns = record->time_ns - polled->read_ns;
    polled->read_ns = record->time_ns;
    EACH_WITH (take_file, source, dispatch)
        source->kind->take_file(source->self, &file);
}

void dispatch_record(struct dispatch *dispatch, const struct source_record *seen)
{
    if (seen->record->kind == TRACE_FILE_LINE || seen->record->kind == TRACE_FILE_READ)
        take_file_record(dispatch, seen->record);
    if (seen->record->kind == TRACE_ROLE)
        threads_take_role(dispatch->context->threads, seen->record);
    if (seen->record->kind == TRACE_SUSPEND || seen->record->kind == TRACE_RESUME)
        dispatch->is_paused = seen->record->kind == TRACE_SUSPEND;
    struct source_record whole = {seen->record, seen->process, seen->code,
                                  dispatch->sum.kind == TRACE_SUM ? &dispatch->sum : NULL,
                                  dispatch->is_paused};
    EACH_WITH (take_record, source, dispatch)
        source->kind->take_record(source->self, &whole);
    dispatch->sum.kind = 0;
    if (seen->record->kind == TRACE_SUM)
        dispatch->sum = *seen->record;
}

// Returns whether a source gave it another stack.
static bool place(const struct dispatch *dispatch, struct unwound *unwound)
{
    const struct finalize_context *context = dispatch->context;
    const struct sample *sample = unwound->sample;
    uint32_t region = 0, joined = 0;
    EACH_WITH (join_stack, source, dispatch)
        joined = joined ?: source->kind->join_stack(source->self, unwound, &region);
    unwound->user_stack = joined || unwound->is_kernel_only
                              ? joined
                              : stacks_intern_user(context->stacks, unwound->user, 0);
    unwound->place = (struct sample_row){
        .time_ns = sample->time_ns,
        .thread = unwound->thread->row,
        .stack = unwound->user_stack,
        .cpu = sample->cpu + 1,
        .tags =
            builder_tag(context->builder, PB__TAGS__KIND__REGION, region, unwound->thread->task),
    };
    if (unwound->side_stack) {
        unwound->place.stack = unwound->side_stack;
        return false;
    }
    for (uint32_t i = sample->kernel_count; i-- > 0;)
        unwound->place.stack = stacks_push_kernel(context->stacks, unwound->place.stack,
                                                  sample->kernel_addrs[i] - (i > 0));
    return joined;
}

static void weigh(struct unwound *unwound)
{
    const Pb__Batch *batch = unwound->batch;
    uint64_t period_ns =
        batch->weight_ns * (unwound->sample->period ?: SAMPLE_WHOLE_PERIOD) / SAMPLE_WHOLE_PERIOD;
    uint64_t further_ns = unwound->sample->overruns * period_ns;
    unwound->place.metric = unwound->imported ? unwound->imported->metric : 0;
    unwound->place.weight = (unwound->imported ? unwound->imported->weight : period_ns) +
                            (batch->is_timed ? further_ns : 0);
    unwound->late_ns = batch->is_timed ? 0 : further_ns;
}

bool dispatch_sample(struct dispatch *dispatch, struct unwound *unwound)
{
    bool is_placed = !unwound->role || unwound_is(unwound, STACK_OF_COUNTER) ||
                     unwound_is(unwound, STACK_OF_TRACEPOINT) || unwound_is(unwound, STACK_OF_IO);
    bool is_joined = is_placed && place(dispatch, unwound);
    if (!unwound->role)
        weigh(unwound);
    EACH_WITH (take_sample, source, dispatch)
        source->kind->take_sample(source->self, unwound);
    return unwound->is_kernel_only || unwound->user->whole || is_joined;
}

void dispatch_finish(struct dispatch *dispatch, Pb__Target *target)
{
    EACH_WITH (finish, source, dispatch)
        source->kind->finish(source->self, target);
    // What is said of the whole machine goes to the first thread, so there must be one.
    if (!threads_exist(dispatch->context->threads) &&
        builder_memory_bytes(dispatch->context->builder))
        threads_unknown_row(dispatch->context->threads);
}
