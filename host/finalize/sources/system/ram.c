// The machine's memory: what is left, what is reclaimed or swapped, and who is killed for it.
#include "host/finalize/sources/system/series.h"

#define MEMINFO "/proc/meminfo"
#define VMSTAT "/proc/vmstat"

static const char *const files[] = {
    MEMINFO "|MemAvailable|Dirty|Writeback:|SwapTotal|SwapFree",
    VMSTAT "|pswp|pgmajfault|pgsteal_kswapd|pgsteal_direct|allocstall|oom_kill", NULL};

static void take_sizes(struct series *series, const struct source_file *file)
{
    series_add(series, file, "", SERIES_AVAILABLE, series_sum_lines(file, "MemAvailable:"),
               SERIES_FROM_NOW);
    series_add(series, file, "", SERIES_UNWRITTEN,
               (double)series_sum_lines(file, "Dirty:") + series_sum_lines(file, "Writeback:"),
               SERIES_FROM_NOW);
    series_add(series, file, "", "Used Swap (KiB)",
               (double)series_sum_lines(file, "SwapTotal:") - series_sum_lines(file, "SwapFree:"),
               SERIES_FROM_NOW);
}

static void take_counts(struct series *series, const struct source_file *file)
{
    static const char *const rates[][2] = {{"pgsteal_", "Reclaimed Pages (/s)"},
                                           {"allocstall", SERIES_STALLS},
                                           {"pswp", SERIES_SWAPPED},
                                           {"pgmajfault", SERIES_MAJOR_FAULTS}};
    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
        uint64_t rise =
            series_rise(series, file, rates[i][0], 0, series_sum_lines(file, rates[i][0]));
        series_add(series, file, "", rates[i][1], series_per_second(file, rise), 0);
    }
    series->total += series_rise(series, file, "oom_kill", 0, series_sum_lines(file, "oom_kill"));
    series_add(series, file, "", SERIES_KILLS, series->total, 0);
}

static void take_file(void *self, const struct source_file *file)
{
    if (g_str_equal(file->path, MEMINFO))
        take_sizes(self, file);
    if (g_str_equal(file->path, VMSTAT))
        take_counts(self, file);
}

const struct source source_ram = {
    .name = "ram",
    .description = "Available memory, unwritten data, reclaim, swap and out-of-memory kills",
    .files = files,
    .poll_ms = SERIES_POLL_MS,
    .open = series_open,
    .close = series_close,
    .take_file = take_file,
};
