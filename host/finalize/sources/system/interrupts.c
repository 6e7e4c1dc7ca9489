// Interrupts and softirqs by name and CPU. /proc counts them, and tracepoints time them.
#include <inttypes.h>

#include "host/finalize/sources/sums.h"
#include "host/finalize/sources/system/series.h"

#define INTERRUPTS "/proc/interrupts"
#define SOFTIRQS "/proc/softirqs"
#define SOFTIRQ "softirq"
// ARM lists several kinds, which its tracepoints do not tell apart.
#define IPI "IPI"
#define IPI_NAME "Inter-processor interrupts"

#define VECTOR(event, name)                                                                        \
    [event] = {"irq_vectors/" name "_entry", USE_SPAN_BEGIN, "", {0}},                             \
    [(event) + 1] = {"irq_vectors/" name "_exit", USE_SUM_END, "", {0}}

enum metric {
    TIME,
    COUNT,
    IDLE_COUNT,
    METRICS,
};

static const struct metric_row metrics[METRICS] = {
    [TIME] = {METRIC_INTERRUPT_TIME, UNIT_TIME, false, true, 10},
    [COUNT] = {METRIC_INTERRUPT_COUNT, UNIT_COUNT, false, true, 10},
    [IDLE_COUNT] = {METRIC_IDLE_INTERRUPTS, UNIT_COUNT, false, true, 10},
};

static const struct machine_event_row events[MACHINE_EVENTS] = {
    [MACHINE_INTERRUPT_SUM] = {"irq/irq_handler_entry", USE_SPAN_BEGIN, "", {"irq", "name"}},
    [MACHINE_INTERRUPT_SUM + 1] = {"irq/irq_handler_exit", USE_SUM_END, "", {0}},
    [MACHINE_SOFTIRQ_SUM] = {"irq/softirq_entry", USE_SPAN_BEGIN, "", {"vec"}},
    [MACHINE_SOFTIRQ_SUM + 1] = {"irq/softirq_exit", USE_SUM_END, "", {0}},
    VECTOR(MACHINE_LOCAL_TIMER_SUM, "local_timer"),
    VECTOR(MACHINE_RESCHEDULE_SUM, "reschedule"),
    VECTOR(MACHINE_CALL_SUM, "call_function"),
    VECTOR(MACHINE_SINGLE_CALL_SUM, "call_function_single"),
    VECTOR(MACHINE_WORK_SUM, "irq_work"),
};

// What /proc/interrupts calls those.
static const char *const vectors[MACHINE_EVENTS] = {[MACHINE_LOCAL_TIMER_SUM] = "LOC",
                                                    [MACHINE_RESCHEDULE_SUM] = "RES",
                                                    [MACHINE_CALL_SUM] = "CAL",
                                                    [MACHINE_SINGLE_CALL_SUM] = "CAL",
                                                    [MACHINE_WORK_SUM] = "IWI"};

struct interrupts {
    struct series *series;
    GHashTable *labels; // by what begins their lines
    bool has_counts;
};

static void *interrupts_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || started->n_metrics)
        return NULL;
    struct interrupts all = {series_open(context),
                             g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), false};
    all.series->first_metric = metrics_add_of_machine(context->builder, metrics, METRICS);
    return g_memdup2(&all, sizeof all);
}

static void interrupts_close(void *self)
{
    struct interrupts *all = self;
    series_close(all->series);
    g_hash_table_unref(all->labels);
    g_free(all);
}

static struct sample_row row_of(const struct interrupts *all, uint32_t label, uint64_t cpu,
                                enum metric metric)
{
    const struct finalize_context *context = all->series->context;
    uint32_t labels[BUILDER_TAG_KINDS] = {[PB__TAGS__KIND__INTERRUPT] = label};
    return (struct sample_row){.thread = threads_machine_row(context->threads),
                               .stack = stacks_push_marker(context->stacks, 0, MACHINE_NAME),
                               .metric = all->series->first_metric + metric,
                               .cpu = (uint16_t)cpu + 1,
                               .tags = builder_all_tags(context->builder, labels)};
}

static uint32_t label_of(const struct interrupts *all, const char *id, const char *name)
{
    struct builder *builder = all->series->context->builder;
    if (g_str_has_prefix(id, IPI) || g_str_equal(name, IPI))
        return builder_detailed_label(builder, IPI_NAME, IPI);
    g_autofree char *number = g_strconcat(g_ascii_isdigit(*id) ? "IRQ " : "", id, NULL);
    return builder_detailed_label(builder, name, number);
}

// A line reads like " 27:  10  3  GIC-0  79 Level     uart-pl011", or "LOC:  10  3  Local timer".
static void take_line(struct interrupts *all, const struct source_file *file, const GArray *cpus,
                      char *line)
{
    char *at = strchr(line, ':');
    if (!at)
        return;
    g_autofree char *id = g_strchug(g_strndup(line, at++ - line));
    g_autofree uint64_t *rises = g_new0(uint64_t, cpus->len + 1);
    for (size_t i = 0; i < cpus->len; i++)
        rises[i] = series_rise(all->series, file, id, g_array_index(cpus, uint64_t, i),
                               g_ascii_strtoull(at, &at, 10));
    g_autofree char *rest = g_strstrip(g_strdup(at));
    const char *gap = g_ascii_isdigit(*id) ? g_strrstr(rest, "  ") : NULL;
    bool is_soft = g_str_equal(file->path, SOFTIRQS);
    if (!is_soft && !*rest)
        return;
    uint32_t label = is_soft ? label_of(all, SOFTIRQ, id) : label_of(all, id, gap ? gap + 2 : rest);
    g_hash_table_insert(all->labels, g_steal_pointer(&id), GUINT_TO_POINTER(label));
    all->has_counts = true;
    for (size_t i = 0; i < cpus->len; i++) {
        if (!rises[i])
            continue;
        struct sample_row row = row_of(all, label, g_array_index(cpus, uint64_t, i), COUNT);
        row.time_ns = file->time_ns;
        row.span_ns = file->span_ns;
        row.weight = rises[i];
        sums_add_span(all->series->context, row);
    }
}

// The first line names the CPUs, which need not be all.
static void take_file(void *self, const struct source_file *file)
{
    if (!file->lines[0] ||
        (!g_str_equal(file->path, INTERRUPTS) && !g_str_equal(file->path, SOFTIRQS)))
        return;
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(uint64_t));
    for (char *at = file->lines[0]; (at = strstr(at, "CPU"));)
        g_array_append_vals(cpus, &(uint64_t){g_ascii_strtoull(at + strlen("CPU"), &at, 10)}, 1);
    for (char *const *line = file->lines + 1; *line; line++)
        take_line(self, file, cpus, *line);
}

static void take_record(void *self, const struct source_record *seen)
{
    const struct interrupts *all = self;
    const struct trace_record *record = seen->record;
    uint64_t event = record->values[0];
    if (record->kind != TRACE_SPAN_SUM || !seen->sum || event >= MACHINE_EVENTS)
        return;
    g_autofree char *id = event == MACHINE_INTERRUPT_SUM
                              ? g_strdup_printf("%" PRId64, (int64_t)unzigzag(record->values[2]))
                              : g_strdup(vectors[event] ?: SOFTIRQ);
    g_autofree char *name = event == MACHINE_SOFTIRQ_SUM
                                ? g_strdup(softirq_name(record->values[2]))
                                : g_strndup(record->text, record->text_bytes);
    uint32_t label = GPOINTER_TO_UINT(g_hash_table_lookup(all->labels, id))
                         ?: label_of(all, id, *name ? name : id);
    struct sample_row row = row_of(all, label, record->values[1], TIME);
    sums_add_time(all->series->context, seen->sum, row);
    sums_add_beside(all->series->context, seen->sum, row, all->series->first_metric + IDLE_COUNT,
                    record->values[3]);
}

static void finish(void *self, Pb__Target *target)
{
    (void)target;
    const struct interrupts *all = self;
    const struct finalize_context *context = all->series->context;
    const Pb__Started *started = context->account->started;
    uint32_t first = all->series->first_metric;
    if (!all->has_counts)
        metrics_withdraw(context->builder, first + COUNT, "it takes " INTERRUPTS);
    if (!(started->machine_events >> MACHINE_INTERRUPT_SUM & 1)) {
        metrics_withdraw(context->builder, first + TIME, NEEDS_TRACEPOINTS);
        metrics_withdraw(context->builder, first + IDLE_COUNT, NEEDS_TRACEPOINTS);
    } else if (started->is_contained) {
        metrics_withdraw(context->builder, first + IDLE_COUNT,
                         "in a container, all that runs outside it looks like idling");
    }
}

const struct source source_interrupts = {
    .name = "interrupts",
    .description = "The count and the time of each interrupt and softirq, by CPU",
    .files = (const char *const[]){INTERRUPTS, SOFTIRQS, NULL},
    .poll_ms = SERIES_POLL_MS,
    .machine_events = events,
    .open = interrupts_open,
    .close = interrupts_close,
    .take_record = take_record,
    .take_file = take_file,
    .finish = finish,
};
