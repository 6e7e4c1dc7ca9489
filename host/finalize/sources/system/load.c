// How the kernel says that the CPUs were used.
#include "host/finalize/sources/system/series.h"

#define STAT "/proc/stat"

// The columns of a CPU's line.
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    INTERRUPT,
    SOFTIRQ,
    STOLEN,
    COLUMNS,
};

enum {
    MAX_LISTED_CPUS = 16
};

static void take_cpu(struct series *series, const struct source_file *file, char *at)
{
    g_autofree char *name = g_strndup(at, strcspn(at, " "));
    at += strlen(name);
    double ticks[COLUMNS], all = 0;
    for (size_t i = 0; i < COLUMNS; i++)
        all += ticks[i] = series_rise(series, file, name, i, g_ascii_strtoull(at, &at, 10));
    if (file->span_ns && !all)
        return;
    for (size_t i = 0; i < COLUMNS; i++)
        ticks[i] *= 100 / (all ?: 1);
    double busy = 100 - ticks[IDLE] - ticks[IO_WAIT] - ticks[STOLEN];
    const char *number = name + strlen("cpu");
    if (*number) {
        g_autofree char *cpu = g_strconcat("CPU ", number, NULL);
        if (series->context->account->hello->cpu_count - 2 < MAX_LISTED_CPUS - 1)
            series_add(series, file, cpu, " Busy (%)", busy, SERIES_EVEN_IF_0);
        return;
    }
    series_add(series, file, "", SERIES_BUSY, busy, SERIES_EVEN_IF_0);
    series_add(series, file, "", "User CPU (%)", ticks[USER] + ticks[NICE], SERIES_EVEN_IF_0);
    series_add(series, file, "", "System CPU (%)", ticks[SYSTEM], SERIES_EVEN_IF_0);
    series_add(series, file, "", SERIES_INTERRUPTS, ticks[INTERRUPT] + ticks[SOFTIRQ], 0);
    series_add(series, file, "", "CPU Idle with I/O Pending (%)", ticks[IO_WAIT], 0);
    series_add(series, file, "", "Stolen CPU (%)", ticks[STOLEN], 0);
}

static void take_file(void *self, const struct source_file *file)
{
    static const char *const rates[][2] = {{"ctxt ", "Context Switches (/s)"},
                                           {"processes ", "New Threads (/s)"}};
    if (!g_str_equal(file->path, STAT))
        return;
    for (char *const *line = file->lines; *line; line++)
        if (g_str_has_prefix(*line, "cpu"))
            take_cpu(self, file, *line);
    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
        uint64_t rise =
            series_rise(self, file, rates[i][0], 0, series_sum_lines(file, rates[i][0]));
        series_add(self, file, "", rates[i][1], series_per_second(file, rise), 0);
    }
}

const struct source source_load = {
    .name = "load",
    .description = "How busy each CPU is, and the rates of context switches and new threads",
    .files = (const char *const[]){STAT "|cpu|ctxt|processes", NULL},
    .poll_ms = SERIES_POLL_MS,
    .open = series_open,
    .close = series_close,
    .take_file = take_file,
};
