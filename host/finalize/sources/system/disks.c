// What each disk has done for the whole machine.
#include "host/finalize/sources/disk_stats.h"
#include "host/finalize/sources/sums.h"
#include "host/finalize/sources/system/series.h"
#include "proto/clock.h"

enum {
    METRICS = 4,
};

// Beside an application's own figures, they have other names.
static const struct metric_row metrics[2][METRICS] = {
    {{METRIC_READ_BYTES, UNIT_BYTES, false, true, 5},
     {METRIC_WRITE_BYTES, UNIT_BYTES, false, true, 5},
     {METRIC_IO_TIME, UNIT_TIME, false, true, 10},
     {METRIC_IO_OPERATIONS, UNIT_COUNT, false, true, 5}},
    {{METRIC_OF_DEVICE METRIC_READ_BYTES, UNIT_BYTES, false, true, 5},
     {METRIC_OF_DEVICE METRIC_WRITE_BYTES, UNIT_BYTES, false, true, 5},
     {METRIC_OF_DEVICE METRIC_IO_TIME, UNIT_TIME, false, true, 10},
     {METRIC_OF_DEVICE METRIC_IO_OPERATIONS, UNIT_COUNT, false, true, 5}},
};

static void *disks_open(const struct finalize_context *context)
{
    const Pb__Started *started = context->account->started;
    if (!started || started->n_metrics)
        return NULL;
    struct series *series = series_open(context);
    series->first_metric = metrics_add_of_machine(
        context->builder, metrics[metrics_find(context->builder, METRIC_READ_BYTES) >= 0], METRICS);
    return series;
}

static void take_disk(struct series *series, const struct source_file *file,
                      const struct disk_line *line)
{
    const struct finalize_context *context = series->context;
    const char *name = line->disk;
    uint64_t rises[DISK_COUNTS];
    for (size_t i = 0; i < DISK_COUNTS; i++)
        rises[i] = series_rise(series, file, name, i, line->counts[i]);
    uint64_t weights[METRICS] = {rises[DISK_READ_SECTORS] * SECTOR_BYTES,
                                 rises[DISK_WRITTEN_SECTORS] * SECTOR_BYTES,
                                 (rises[DISK_READ_MS] + rises[DISK_WRITE_MS]) * NS_PER_MS,
                                 rises[DISK_READS] + rises[DISK_WRITES]};
    series_add(series, file, name, " Read (KiB/s)", series_per_second(file, weights[0] / 1024.0),
               0);
    series_add(series, file, name, " Written (KiB/s)", series_per_second(file, weights[1] / 1024.0),
               0);
    series_add(series, file, name, SERIES_OF_DISK_BUSY,
               MIN(series_per_second(file, rises[DISK_BUSY_MS] / 10.0), 100), 0);
    series_add(series, file, name, " Queue Length",
               series_per_second(file, rises[DISK_QUEUE_MS] / 1e3), SERIES_FRACTION);
    series_add(series, file, name, SERIES_OF_DISK_LATENCY,
               weights[3] ? weights[2] / 1e3 / weights[3] : 0, 0);
    // The disk under such a device counts the same work again.
    bool is_stacked = g_regex_match_simple("^(dm-|md|loop|bcache)[0-9]", name, G_REGEX_RAW, 0);
    if (is_stacked && metrics_find(context->builder, metrics[1][0].name) < 0)
        return;
    for (size_t i = 0; i < METRICS; i++) {
        if (!weights[i])
            continue;
        uint32_t labels[BUILDER_TAG_KINDS] = {
            [PB__TAGS__KIND__DEVICE] = builder_detailed_label(context->builder, name, "")};
        sums_add_span(context, (struct sample_row){
                                   file->time_ns, weights[i], threads_machine_row(context->threads),
                                   stacks_push_marker(context->stacks, 0, MACHINE_NAME),
                                   series->first_metric + i,
                                   .tags = builder_all_tags(context->builder, labels),
                                   .span_ns = file->span_ns});
    }
}

static void take_file(void *self, const struct source_file *file)
{
    g_autoptr(GArray) lines =
        g_str_equal(file->path, DISK_STATS) ? disk_stats_parse(file->lines) : NULL;
    for (size_t i = 0; lines && i < lines->len; i++)
        if (!g_array_index(lines, struct disk_line, i).is_partition)
            take_disk(self, file, &g_array_index(lines, struct disk_line, i));
}

const struct source source_disks = {
    .name = "disks",
    .description = "Each disk's throughput, queue and latency",
    .files = (const char *const[]){DISK_STATS, NULL},
    .poll_ms = SERIES_POLL_MS,
    .open = disks_open,
    .close = series_close,
    .take_file = take_file,
};
