// Each network interface's traffic and drops.
#include "host/finalize/sources/system/series.h"

#define INTERFACES "/proc/net/dev"

// The columns of each direction, first for what was received.
enum {
    BYTES,
    PACKETS,
    ERRORS,
    DROPS,
    SENT = 8,
    COLUMNS = 2 * SENT,
};

static void take_file(void *self, const struct source_file *file)
{
    for (char *const *line = file->lines; *line && g_str_equal(file->path, INTERFACES); line++) {
        char *at = strrchr(*line, ':');
        if (!at)
            continue;
        g_autofree char *name = g_strchug(g_strndup(*line, at++ - *line));
        double rates[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++)
            rates[i] = series_per_second(
                file, series_rise(self, file, name, i, g_ascii_strtoull(at, &at, 10)));
        series_add(self, file, name, " Received (KiB/s)", rates[BYTES] / 1024, 0);
        series_add(self, file, name, " Sent (KiB/s)", rates[SENT + BYTES] / 1024, 0);
        series_add(self, file, name, " Packets (/s)", rates[PACKETS] + rates[SENT + PACKETS], 0);
        series_add(self, file, name, SERIES_OF_DROPS,
                   rates[ERRORS] + rates[DROPS] + rates[SENT + ERRORS] + rates[SENT + DROPS], 0);
    }
}

const struct source source_network = {
    .name = "network",
    .description = "Each network interface's traffic and dropped packets",
    .files = (const char *const[]){INTERFACES, NULL},
    .poll_ms = SERIES_POLL_MS,
    .open = series_open,
    .close = series_close,
    .take_file = take_file,
};
