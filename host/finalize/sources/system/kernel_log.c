// The kernel's log, as markers.
#include "host/finalize/sources/source.h"

struct kernel_log {
    const struct finalize_context *context;
    bool is_readable;
};

static void *kernel_log_open(const struct finalize_context *context)
{
    struct kernel_log log = {context, false};
    return context->account->started ? g_memdup2(&log, sizeof log) : NULL;
}

// Without the offset of its clock, a line has the time at which the agent read it.
static void take_record(void *self, const struct source_record *seen)
{
    struct kernel_log *log = self;
    const struct finalize_context *context = log->context;
    const struct trace_record *record = seen->record;
    const Pb__Started *started = context->account->started;
    log->is_readable |= record->kind == TRACE_KERNEL_LOG;
    if (record->kind != TRACE_KERNEL_LOG || !record->text_bytes)
        return;
    uint64_t time_ns = record->time_ns;
    if (started->n_clock_offsets_ns > OFFSET_OF_LOG && record->values[0])
        time_ns = MIN(record->values[0] * 1000 - started->clock_offsets_ns[OFFSET_OF_LOG], time_ns);
    builder_add_entry(context->builder, PB__JOURNAL__KIND__MARKER, time_ns,
                      threads_machine_row(context->threads),
                      builder_label(context->builder, record->text, record->text_bytes), 0);
}

static void finish(void *self, Pb__Target *target)
{
    const struct kernel_log *log = self;
    if (!log->is_readable && target->ended)
        account_add_note(
            log->context->account, target,
            "The kernel's log is missing, because /dev/kmsg cannot be read. Rerun with -sudo.");
}

const struct source source_kernel_log = {
    .name = "kernel-log",
    .description = "The kernel's log, as markers. Its lines may hold private data.",
    .agent_sources = AGENT_KERNEL_LOG,
    .open = kernel_log_open,
    .take_record = take_record,
    .finish = finish,
};
