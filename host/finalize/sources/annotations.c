// What the application said through ITT: tasks, frames, markers and its threads' names.
#include <inttypes.h>

#include "host/finalize/sources/source.h"

struct opening {
    uint64_t time_ns;
    uint32_t thread, label;
    bool is_recorded; // it did not begin in a pause
};

struct annotations {
    const struct finalize_context *context;
    GHashTable *nests; // each thread's array of openings, by its row
    GHashTable *spans; // openings, by span_key
    bool is_paused;
    uint64_t drops; // by the probes
};

static void *annotations_open(const struct finalize_context *context)
{
    struct annotations *annotations = g_new0(struct annotations, 1);
    annotations->context = context;
    annotations->nests = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    annotations->spans = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return annotations;
}

static void annotations_close(void *self)
{
    struct annotations *annotations = self;
    g_hash_table_unref(annotations->nests);
    g_hash_table_unref(annotations->spans);
    g_free(annotations);
}

static struct opening open_now(const struct annotations *annotations, const struct thread *thread,
                               const struct trace_record *record)
{
    static const char nameless[] = "[unnamed]";
    struct builder *builder = annotations->context->builder;
    uint32_t label = record->text_bytes ? builder_label(builder, record->text, record->text_bytes)
                                        : builder_label(builder, nameless, sizeof nameless);
    return (struct opening){record->time_ns, thread->row, label, !annotations->is_paused};
}

// What lies wholly in a pause is left out.
static void close_at(const struct annotations *annotations, Pb__Journal__Kind kind,
                     const struct opening *opening, uint64_t end_ns)
{
    if (opening->is_recorded || !annotations->is_paused)
        builder_add_entry(annotations->context->builder, kind, opening->time_ns, opening->thread,
                          opening->label, end_ns - MIN(opening->time_ns, end_ns));
}

static void take_task(struct annotations *annotations, struct thread *thread,
                      const struct trace_record *record)
{
    GArray *nest = g_hash_table_lookup(annotations->nests, GUINT_TO_POINTER(thread->row));
    if (!nest)
        g_hash_table_insert(annotations->nests, GUINT_TO_POINTER(thread->row),
                            nest = g_array_new(false, false, sizeof(struct opening)));
    if (record->kind == TRACE_TASK_BEGIN) {
        struct opening opening = open_now(annotations, thread, record);
        g_array_append_val(nest, opening);
    } else if (nest->len) {
        close_at(annotations, PB__JOURNAL__KIND__TASK,
                 &g_array_index(nest, struct opening, nest->len - 1), record->time_ns);
        g_array_set_size(nest, nest->len - 1);
    }
    thread->task = nest->len ? g_array_index(nest, struct opening, nest->len - 1).label : 0;
}

// A frame's ID counts within its domain.
static char *span_key(const struct trace_record *record)
{
    return g_strdup_printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %.*s", record->values[0],
                           record->values[1], record->values[2],
                           record->values[1] == SPAN_FRAME ? (int)MIN(record->text_bytes, 256) : 0,
                           record->text);
}

static void take_span(struct annotations *annotations, const struct thread *thread,
                      const struct trace_record *record)
{
    Pb__Journal__Kind kind =
        record->values[1] == SPAN_FRAME ? PB__JOURNAL__KIND__FRAME : PB__JOURNAL__KIND__TASK;
    g_autofree char *key = span_key(record);
    const struct opening *known = g_hash_table_lookup(annotations->spans, key);
    if (record->values[4]) {
        struct opening opening = open_now(annotations, thread, record);
        opening.time_ns = record->values[3];
        close_at(annotations, kind, &opening, record->values[4]);
    } else if (record->kind == TRACE_SPAN_END && known) {
        close_at(annotations, kind, known, record->time_ns);
        g_hash_table_remove(annotations->spans, key);
    } else if (record->kind == TRACE_SPAN_BEGIN && !known) {
        struct opening opening = open_now(annotations, thread, record);
        g_hash_table_insert(annotations->spans, g_steal_pointer(&key),
                            g_memdup2(&opening, sizeof opening));
    }
}

static void take_record(void *self, const struct source_record *seen)
{
    struct annotations *annotations = self;
    const struct trace_record *record = seen->record;
    if (record->kind == TRACE_TOTALS && record->values[5] & HEAP_IS_FINAL)
        annotations->drops += record->values[6];
    const struct finalize_context *context = annotations->context;
    if (record->kind == TRACE_SUSPEND || record->kind == TRACE_RESUME)
        annotations->is_paused = record->kind == TRACE_SUSPEND;
    if (record->kind < TRACE_TASK_BEGIN || record->kind > TRACE_THREAD_NAME)
        return;
    struct thread *thread = threads_find(context->threads, record->tid);
    if (record->kind <= TRACE_TASK_END) {
        take_task(annotations, thread, record);
    } else if (record->kind <= TRACE_SPAN_END) {
        take_span(annotations, thread, record);
    } else if (record->kind == TRACE_MARKER) {
        struct opening opening = open_now(annotations, thread, record);
        close_at(annotations, PB__JOURNAL__KIND__MARKER, &opening, record->time_ns);
    } else {
        g_autofree char *name = g_strndup(record->text, record->text_bytes);
        threads_row(context->threads, thread)->name = builder_text(context->builder, name);
        thread->is_named = true;
    }
}

static void finish(void *self, Pb__Target *target)
{
    struct annotations *annotations = self;
    uint64_t end_ns = target->end_ns;
    // The heap's source tells of them itself.
    target->probe_drops = target->memory ? 0 : annotations->drops;
    GHashTableIter all;
    g_hash_table_iter_init(&all, annotations->nests);
    for (void *row, *nest; g_hash_table_iter_next(&all, &row, &nest);) {
        const Pb__Thread *thread =
            builder_row(annotations->context->builder, TABLE_THREADS, GPOINTER_TO_UINT(row));
        for (size_t i = 0; i < ((GArray *)nest)->len; i++)
            close_at(annotations, PB__JOURNAL__KIND__TASK,
                     &g_array_index((GArray *)nest, struct opening, i),
                     MIN(thread->end_ns ?: end_ns, end_ns));
    }
}

const struct source source_annotations = {
    .is_always_open = true,
    .open = annotations_open,
    .close = annotations_close,
    .take_record = take_record,
    .finish = finish,
};
