// Reads, writes, syncs and major faults, by file and by call stack.
#include <inttypes.h>

#include "host/base/pair_map.h"
#include "host/finalize/sources/disk_stats.h"
#include "host/finalize/sources/source.h"
#include "host/finalize/sources/sums.h"

enum metric {
    READ_BYTES,
    WRITE_BYTES,
    TIME,
    OPERATIONS,
    UNCACHED_BYTES,
    METRICS,
};

// The values of a TRACE_IO.
enum value {
    OPERATION,
    STACK,
    SITE,
    BYTES,
    UNCACHED,
    DEVICE,
    KIND,
};

#define OF_PROBE UINT32_MAX // in place of a stack, for a call that sonde's probe has made

enum {
    MAX_STACKLESS = 1 << 16
};

static const struct metric_row metrics[METRICS] = {
    [READ_BYTES] = {METRIC_READ_BYTES, UNIT_BYTES, false, false, 1},
    [WRITE_BYTES] = {METRIC_WRITE_BYTES, UNIT_BYTES, false, false, 1},
    [TIME] = {METRIC_IO_TIME, UNIT_TIME, true, false, 10},
    [OPERATIONS] = {METRIC_IO_OPERATIONS, UNIT_COUNT, false, false, 1},
    [UNCACHED_BYTES] = {METRIC_UNCACHED_BYTES, UNIT_BYTES, false, true, 5},
};

static const struct metric_row unsized_metric = {METRIC_UNSIZED_TRANSFERS, UNIT_COUNT, false, true,
                                                 1};

// Like operations of one thread on one file.
struct operations {
    struct trace_record sum;
    struct sample_row row;
    enum io_operation operation;
    uint32_t file;
    uint64_t site, bytes, uncached_bytes;
};

struct io {
    const struct finalize_context *context;
    uint32_t first_metric;
    GHashTable *stacks;      // by their numbers; a copy's read and write share one
    GHashTable *devices;     // labels, by number
    struct pair_map sites;   // the last stack, by thread, site and file, and for any file and size
    GArray *stackless;       // whose site has had no stack yet
    uint32_t unsized_metric; // 0 until there is such a transfer
    bool has_unknown;
};

static void *io_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || started->n_metrics)
        return NULL;
    struct io io = {context, metrics_add(context->builder, metrics, METRICS),
                    g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                    .stackless = g_array_new(false, false, sizeof(struct operations))};
    return g_memdup2(&io, sizeof io);
}

static void io_close(void *self)
{
    struct io *io = self;
    g_hash_table_unref(io->stacks);
    g_hash_table_unref(io->devices);
    pair_map_release(&io->sites);
    g_array_unref(io->stackless);
    g_free(io);
}

static void take_file(void *self, const struct source_file *file)
{
    struct io *io = self;
    g_autoptr(GArray) lines =
        g_str_equal(file->path, DISK_STATS) ? disk_stats_parse(file->lines) : NULL;
    for (size_t i = 0; lines && i < lines->len; i++) {
        const struct disk_line *line = &g_array_index(lines, struct disk_line, i);
        g_hash_table_insert(
            io->devices, GUINT_TO_POINTER(line->device),
            GUINT_TO_POINTER(builder_detailed_label(io->context->builder, line->disk, "")));
    }
}

// It makes its calls itself, or by the C library's syscall().
static bool is_in_probe(const struct io *io, const struct unwind_stack *user)
{
    const struct code_place *leaf = user->count > 1 ? &user->frames[0].place : NULL;
    size_t caller =
        leaf && leaf->binary && !g_strcmp0(binary_symbol_at(leaf->binary, leaf->addr), "syscall");
    return user->count &&
           g_str_has_prefix(modules_name(io->context->modules, user->frames[caller].place.module),
                            PROBE_PREFIX);
}

static void take_sample(void *self, const struct unwound *unwound)
{
    const struct io *io = self;
    if (unwound_is(unwound, STACK_OF_IO))
        g_hash_table_insert(
            io->stacks, GUINT_TO_POINTER(unwound->role->values[2]),
            GUINT_TO_POINTER(is_in_probe(io, unwound->user) ? OF_PROBE : unwound->place.stack));
}

static uint32_t label_file(struct io *io, const struct trace_record *record)
{
    static const char *const kinds[IO_FILE_KINDS] = {"",       FILE_KIND_REGULAR, FILE_KIND_PIPE,
                                                     "socket", "device",          "other"};
    uint64_t kind = record->values[KIND] < IO_FILE_KINDS ? record->values[KIND] : IO_OF_UNKNOWN;
    g_autofree char *name = g_strndup(record->text, record->text_bytes);
    io->has_unknown |= !*name && kind != IO_OF_SOCKET;
    return builder_detailed_label(io->context->builder,
                                  *name                  ? name
                                  : kind == IO_OF_SOCKET ? "[socket]"
                                                         : FILE_UNKNOWN,
                                  kinds[kind]);
}

// That no request was made says nothing of a file whose data comes by another way.
static uint32_t label_operation(const struct io *io, const struct trace_record *record,
                                bool has_disk)
{
    static const char *const names[IO_REACHED_DEVICE] = {OPERATION_READ, OPERATION_WRITE,
                                                         OPERATION_SYNC, OPERATION_FAULT,
                                                         "ioctl",        OPERATION_UNSIZED};
    uint64_t flags = record->values[OPERATION], operation = flags % IO_REACHED_DEVICE;
    const char *served = operation == IO_WRITE && flags & IO_IS_SYNCED && has_disk ? SERVED_SYNCED
                         : operation > IO_WRITE                                    ? ""
                         : flags & IO_REACHED_DEVICE ? SERVED_BY_DEVICE
                         : has_disk                  ? SERVED_BY_CACHE
                                                     : "";
    return builder_detailed_label(io->context->builder, names[operation] ?: FUNCTION_UNKNOWN,
                                  served);
}

static uint32_t *site_of(struct io *io, const struct operations *some, uint32_t file)
{
    bool added;
    uint32_t *stack = pair_map_slot(&io->sites, (uint64_t)some->row.thread << 32 | file,
                                    file ? some->site : some->site >> IO_SIZE_BITS, &added);
    *stack = added ? 0 : *stack;
    return stack;
}

static void add(const struct io *io, const struct operations *some)
{
    const struct finalize_context *context = io->context;
    struct sample_row row = some->row;
    if (row.stack == OF_PROBE)
        return;
    row.stack = row.stack ?: stacks_push_marker(context->stacks, 0, FUNCTION_UNSAMPLED);
    row.metric = io->first_metric + TIME;
    sums_add_time(context, &some->sum, row);
    uint32_t first = io->first_metric;
    sums_add_beside(context, &some->sum, row, first + OPERATIONS, sum_count(&some->sum));
    sums_add_beside(context, &some->sum, row,
                    first + (some->operation == IO_READ ? READ_BYTES : WRITE_BYTES), some->bytes);
    sums_add_beside(context, &some->sum, row, first + UNCACHED_BYTES, some->uncached_bytes);
    if (some->operation == IO_UNSIZED)
        sums_add_beside(context, &some->sum, row, io->unsized_metric, sum_count(&some->sum));
}

static void settle_stackless(struct io *io)
{
    for (size_t i = 0; i < io->stackless->len; i++) {
        struct operations *some = &g_array_index(io->stackless, struct operations, i);
        some->row.stack = *site_of(io, some, some->file) ?: *site_of(io, some, 0);
        add(io, some);
    }
    g_array_set_size(io->stackless, 0);
}

// The loader reads it.
static bool is_probe_file(const struct trace_record *record)
{
    return record->text_bytes && g_strstr_len(record->text, record->text_bytes, "/" PROBE_PREFIX);
}

static void take_record(void *self, const struct source_record *seen)
{
    struct io *io = self;
    const struct trace_record *record = seen->record;
    if (record->kind != TRACE_IO || !seen->sum || is_probe_file(record))
        return;
    const struct finalize_context *context = io->context;
    const struct thread *thread = threads_find(context->threads, record->tid);
    uint32_t labels[BUILDER_TAG_KINDS] = {
        [PB__TAGS__KIND__FILE] = label_file(io, record),
        [PB__TAGS__KIND__DEVICE] = GPOINTER_TO_UINT(
            g_hash_table_lookup(io->devices, GUINT_TO_POINTER(record->values[DEVICE]))),
    };
    labels[PB__TAGS__KIND__OPERATION] = label_operation(io, record, labels[PB__TAGS__KIND__DEVICE]);
    if (record->values[OPERATION] & IO_IS_REAL_TIME)
        labels[PB__TAGS__KIND__POLICY] = builder_detailed_label(context->builder, "real-time", "");
    void *stack = g_hash_table_lookup(io->stacks, GUINT_TO_POINTER(record->values[STACK]));
    struct operations some = {*seen->sum,
                              {.thread = threads_row_at(context->threads, thread, record->time_ns),
                               .tags = builder_all_tags(context->builder, labels)},
                              record->values[OPERATION] % IO_REACHED_DEVICE,
                              labels[PB__TAGS__KIND__FILE],
                              record->values[SITE],
                              record->values[BYTES],
                              record->values[UNCACHED]};
    if (some.operation == IO_UNSIZED && !io->unsized_metric)
        io->unsized_metric = metrics_add(context->builder, &unsized_metric, 1);
    if (stack)
        *site_of(io, &some, 0) = GPOINTER_TO_UINT(stack);
    uint32_t *site = site_of(io, &some, some.file);
    some.row.stack = *site = GPOINTER_TO_UINT(stack) ?: *site;
    if (some.row.stack)
        add(io, &some);
    else if (g_array_append_val(io->stackless, some)->len == MAX_STACKLESS)
        settle_stackless(io);
}

static void finish(void *self, Pb__Target *target)
{
    struct io *io = self;
    struct account *account = io->context->account;
    settle_stackless(io);
    if (io->has_unknown && !account->started->sees_paths)
        account_add_note(account, target,
                         "Some files were open for only a moment, and are " FILE_UNKNOWN
                         ". Naming all of those takes a kernel with CONFIG_KPROBE_EVENTS.");
    if (io->unsized_metric)
        account_add_note(
            account, target,
            "The application uses io_uring, AIO, sendmmsg or recvmmsg. Those calls "
            "are counted and timed, but their bytes are unknown, and so is each sum of bytes "
            "that includes one.");
    g_autofree char *lost =
        account->losses && account->losses->io
            ? g_strdup_printf(
                  "%" PRIu64
                  " records of system calls and faults were lost, so the figures for I/O are too "
                  "low. Give the agent a CPU with -agent-cpu, or a priority with -agent-priority.",
                  account->losses->io)
            : NULL;
    if (lost)
        account_add_note(account, target, builder_text(io->context->builder, lost));
}

const struct source source_io = {
    .name = "io",
    .description = "Reads, writes, syncs and major faults, by file and by call stack",
    .needs = (const char *const[]){"disks", "ram", NULL},
    .agent_sources = AGENT_IO,
    .open = io_open,
    .close = io_close,
    .take_record = take_record,
    .take_sample = take_sample,
    .take_file = take_file,
    .finish = finish,
};
