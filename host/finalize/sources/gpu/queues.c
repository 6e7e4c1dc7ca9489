// OpenCL's queues and their commands. A command is a sample on its queue's own row, with the stack
// that queued it and its name as the innermost function.
#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/finalize/sources/gpu/engines.h"
#include "host/finalize/sources/probe_stack.h"
#include "host/finalize/sources/source.h"

enum {
    MAX_POOR_GROUPS = 5
};

enum gpu_metric {
    GPU_TIME,
    GPU_INSTANCES,
    GPU_TRANSFER_TIME,
    GPU_TRANSFER_SIZE,
    GPU_WAIT_TIME,
};

static const struct metric_row metrics[] = {
    [GPU_TIME] = {METRIC_GPU_TIME, UNIT_TIME, true, false, 5},
    [GPU_INSTANCES] = {METRIC_INSTANCES, UNIT_COUNT, false, false, 1},
    [GPU_TRANSFER_TIME] = {METRIC_TRANSFER_TIME, UNIT_TIME, false, true, 5},
    [GPU_TRANSFER_SIZE] = {METRIC_TRANSFER_SIZE, UNIT_BYTES, false, true, 1},
    [GPU_WAIT_TIME] = {METRIC_GPU_WAIT_TIME, UNIT_TIME, false, true, 5},
};

struct queue {
    uint32_t row, compute_units;
};

struct command {
    uint64_t key, queued_ns, size_bytes;
    const char *name;
    bool is_kernel;
    struct sample_row place;
};

struct queues {
    const struct finalize_context *context;
    struct pair_map rows; // by probe and ID
    GArray *all;
    GHashTable *commands; // that have not ended; each begins with its key
    GPtrArray *devices, *poor_groups;
    struct engines *engines;
    Pb__Gpu facts;
    uint32_t first_metric;
    struct probe_stack held;
};

static void *queues_open(const struct finalize_context *context)
{
    struct queues queues = {context,
                            {0},
                            g_array_new(false, false, sizeof(struct queue)),
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
                            g_ptr_array_new(),
                            g_ptr_array_new(),
                            engines_new(),
                            PB__GPU__INIT,
                            .first_metric =
                                metrics_add(context->builder, metrics, G_N_ELEMENTS(metrics))};
    return g_memdup2(&queues, sizeof queues);
}

static void queues_close(void *self)
{
    struct queues *queues = self;
    pair_map_release(&queues->rows);
    g_array_unref(queues->all);
    g_hash_table_unref(queues->commands);
    g_ptr_array_unref(queues->devices);
    g_ptr_array_unref(queues->poor_groups);
    engines_free(queues->engines);
    g_free(queues);
}

// A new queue can have an old one's ID.
static struct queue *find_queue(struct queues *queues, const struct trace_record *record,
                                uint64_t id, bool is_new)
{
    struct threads *threads = queues->context->threads;
    bool added;
    uint32_t *index = pair_map_slot(&queues->rows, record->values[0], id, &added);
    if (added || is_new) {
        g_autofree char *name = g_strdup_printf("OpenCL queue %u", queues->all->len + 1);
        struct queue queue = {threads_add_lane(threads, threads_find(threads, record->tid), name),
                              0};
        *index = g_array_append_val(queues->all, queue)->len - 1;
    }
    return &g_array_index(queues->all, struct queue, *index);
}

static void take_queue(struct queues *queues, const struct trace_record *record)
{
    struct builder *builder = queues->context->builder;
    g_autofree char *name = g_strndup(record->text, record->text_bytes);
    Pb__Gpu__Device device = PB__GPU__DEVICE__INIT;
    device.name = builder_text(builder, name);
    device.compute_units = find_queue(queues, record, record->values[1], true)->compute_units =
        record->values[2];
    device.megahertz = record->values[3];
    device.memory_bytes = record->values[4];
    device.largest_group = record->values[5];
    for (size_t i = 0; i < queues->devices->len; i++)
        if (((Pb__Gpu__Device *)queues->devices->pdata[i])->name == device.name)
            return;
    g_ptr_array_add(queues->devices, builder_bytes(builder, &device, sizeof device));
}

// Appends "8,10," as "8x16". Returns the product, or 0 if there is none.
static double append_sizes(GString *out, const char *sizes)
{
    double product = 0;
    for (char *end; g_ascii_isxdigit(*sizes); sizes = end + !!*end) {
        uint64_t size = g_ascii_strtoull(sizes, &end, 16);
        g_string_append_printf(out, "%s%" PRIu64, product ? "x" : "", size);
        product = (product ?: 1) * size;
    }
    return product;
}

static void judge_groups(struct queues *queues, const char *name, double items, double group,
                         uint64_t multiple, uint32_t units)
{
    g_autofree char *flaw =
        group && multiple && items > multiple && group < (double)UINT32_MAX &&
                (uint64_t)group % multiple
            ? g_strdup_printf(
                  "%s has work-groups of %.0f, and the device prefers a multiple of %" PRIu64, name,
                  group, multiple)
        : group && items / group < units
            ? g_strdup_printf("%s has too few work-groups, %.0f, for %u compute units", name,
                              items / group, units)
            : NULL;
    char *kept = flaw ? builder_text(queues->context->builder, flaw) : NULL;
    if (kept && queues->poor_groups->len < MAX_POOR_GROUPS &&
        !g_ptr_array_find(queues->poor_groups, kept, NULL))
        g_ptr_array_add(queues->poor_groups, kept);
}

static uint64_t key_of(const struct trace_record *record)
{
    return record->values[0] << 32 | (uint32_t)record->values[1];
}

static void take_command(struct queues *queues, const struct trace_record *record)
{
    static const char *const names[] = {[GPU_WRITE] = "[host to device]",
                                        [GPU_READ] = "[device to host]",
                                        [GPU_COPY] = "[copy on the device]",
                                        [GPU_FILL] = "[fill]",
                                        [GPU_MAP] = "[map]",
                                        [GPU_SHARED_COPY] = "[copy of shared memory]"};
    const struct finalize_context *context = queues->context;
    const struct queue *queue = find_queue(queues, record, record->values[2], false);
    g_autofree char *text = g_strndup(record->text, record->text_bytes);
    g_auto(GStrv) parts = g_strsplit(text, " ", 3);
    bool is_kernel = record->values[3] == GPU_KERNEL;
    if (is_kernel ? g_strv_length(parts) < 3 : record->values[3] >= G_N_ELEMENTS(names))
        return;
    const char *name = !is_kernel  ? names[record->values[3]]
                       : *parts[0] ? parts[0]
                                   : FUNCTION_UNKNOWN;
    g_autoptr(GString) sizes = g_string_new("");
    if (is_kernel) {
        double items = append_sizes(sizes, parts[1]);
        double group =
            *parts[2] ? append_sizes(g_string_append(sizes, " in groups of "), parts[2]) : 0;
        if (!items)
            g_string_assign(sizes, "none");
        judge_groups(queues, name, items, group, record->values[5], queue->compute_units);
    }
    struct command command = {
        key_of(record),
        record->values[4],
        is_kernel ? 0 : record->values[5],
        builder_text(context->builder, name),
        is_kernel,
        .place = {
            .thread = queue->row,
            .tags = builder_tag(context->builder, PB__TAGS__KIND__COMPUTING_TASK,
                                builder_detailed_label(context->builder, name, sizes->str),
                                threads_find(context->threads, record->tid)->task),
        }};
    g_hash_table_add(queues->commands, g_memdup2(&command, sizeof command));
}

static void add(const struct queues *queues, struct sample_row sample, enum gpu_metric metric,
                uint64_t time_ns, uint64_t weight, uint64_t span_ns)
{
    sample.metric = queues->first_metric + metric;
    sample.time_ns = time_ns;
    sample.weight = weight;
    sample.span_ns = span_ns;
    if (weight)
        builder_add_sample(queues->context->builder, &sample);
}

static void take_caller(struct queues *queues, struct command *command, uint32_t stack)
{
    command->place.stack = stacks_push_marker(queues->context->stacks, stack, command->name);
    add(queues, command->place, GPU_INSTANCES, command->queued_ns, 1, 0);
    add(queues, command->place, GPU_TRANSFER_SIZE, command->queued_ns, command->size_bytes, 0);
}

// The moment of queuing is known on both clocks.
static void take_end(struct queues *queues, struct command *command,
                     const struct trace_record *record)
{
    uint64_t queued_ns = record->values[2], begin_ns = record->values[3],
             end_ns = record->values[4];
    if (!command->place.stack || end_ns < begin_ns)
        return;
    add(queues, command->place, command->is_kernel ? GPU_TIME : GPU_TRANSFER_TIME,
        MIN(command->queued_ns + (end_ns - MIN(queued_ns, begin_ns)), record->time_ns),
        end_ns - begin_ns, end_ns - begin_ns);
    g_hash_table_remove(queues->commands, command);
}

static void take_wait(struct queues *queues, const struct trace_record *record, uint32_t stack)
{
    const struct finalize_context *context = queues->context;
    const struct thread *thread = threads_find(context->threads, record->tid);
    uint64_t time_ns = record->time_ns - MIN(record->values[1], record->time_ns);
    struct sample_row place = {
        .thread = thread->row,
        .stack = stack ?: stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED),
        .tags = builder_tags(context->builder, 0, 0, thread->task)};
    add(queues, place, GPU_WAIT_TIME, record->time_ns, time_ns, time_ns);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct queues *queues = self;
    const struct trace_record *record = seen->record;
    if (record->kind < TRACE_GPU_QUEUE || record->kind > TRACE_GPU_ENGINE)
        return;
    uint32_t stack = probe_stack_for(&queues->held, record);
    struct command *command = g_hash_table_lookup(queues->commands, &(uint64_t){key_of(record)});
    if (record->kind == TRACE_GPU_QUEUE)
        take_queue(queues, record);
    else if (record->kind == TRACE_GPU_COMMAND)
        take_command(queues, record);
    else if (record->kind == TRACE_GPU_CALLER && command)
        take_caller(queues, command, stack);
    else if (record->kind == TRACE_GPU_DONE && command)
        take_end(queues, command, record);
    else if (record->kind == TRACE_GPU_WAIT)
        take_wait(queues, record, stack);
    else if (record->kind == TRACE_GPU_ENGINE)
        engines_take(queues->engines, record);
}

static void take_sample(void *self, const struct unwound *unwound)
{
    struct queues *queues = self;
    if (unwound_is(unwound, STACK_OF_PROBE))
        queues->held = probe_stack_of(queues->context, unwound->sample, unwound->user);
}

static void finish(void *self, Pb__Target *target)
{
    struct queues *queues = self;
    for (enum gpu_metric metric = GPU_TIME; metric <= GPU_WAIT_TIME && !queues->all->len; metric++)
        metrics_withdraw(queues->context->builder, queues->first_metric + metric,
                         "no OpenCL queue was seen");
    Pb__Gpu *facts = &queues->facts;
    facts->devices = (Pb__Gpu__Device **)queues->devices->pdata;
    facts->n_devices = queues->devices->len;
    facts->poor_groups = (char **)queues->poor_groups->pdata;
    facts->n_poor_groups = queues->poor_groups->len;
    facts->untimed_commands = g_hash_table_size(queues->commands);
    engines_finish(queues->engines, queues->context->builder, facts);
    target->gpu = facts;
}

const struct source source_gpu = {
    .name = "gpu",
    .description = "OpenCL kernels and transfers",
    .needs_cpu = true,
    .agent_sources = AGENT_OPENCL,
    .open = queues_open,
    .close = queues_close,
    .take_record = take_record,
    .take_sample = take_sample,
    .finish = finish,
};
