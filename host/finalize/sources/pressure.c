// Pressure stalls: the share of the time in which some task waited for a CPU, for memory or for
// I/O.
#include <math.h>

#include "host/finalize/sources/source.h"

enum {
    RESOURCES = 3
};

static const char *const files[RESOURCES + 1] = {"/proc/pressure/cpu", "/proc/pressure/memory",
                                                 "/proc/pressure/io"};
static const char *const titles[RESOURCES] = {"CPU Pressure (%)", SERIES_MEMORY_PRESSURE,
                                              "I/O Pressure (%)"};

struct pressure {
    const struct finalize_context *context;
    uint64_t read_ns[RESOURCES], stalled_us[RESOURCES];
};

static void *pressure_open(const struct finalize_context *context)
{
    return g_memdup2(&(struct pressure){.context = context}, sizeof(struct pressure));
}

// The first line reads like "some avg10=0.00 avg60=0.00 avg300=0.00 total=1234".
static void take_file(void *self, const struct source_file *file)
{
    struct pressure *pressure = self;
    struct builder *builder = pressure->context->builder;
    const char *total = strstr(file->lines[0] ?: "", "total=");
    for (size_t i = 0; i < RESOURCES && total; i++) {
        if (!g_str_equal(file->path, files[i]) || file->time_ns <= pressure->read_ns[i])
            continue;
        uint64_t stalled_us = g_ascii_strtoull(total + strlen("total="), NULL, 10);
        double percent =
            1e5 * (stalled_us - pressure->stalled_us[i]) / (file->time_ns - pressure->read_ns[i]);
        if (pressure->read_ns[i])
            builder_add_entry(builder, PB__JOURNAL__KIND__SERIES, pressure->read_ns[i], 0,
                              builder_detailed_label(builder, titles[i], ""),
                              llround(MIN(percent, 100)));
        pressure->read_ns[i] = file->time_ns;
        pressure->stalled_us[i] = stalled_us;
    }
}

static void finish(void *self, Pb__Target *target)
{
    const struct pressure *pressure = self;
    if (!pressure->read_ns[0] && target->ended)
        account_add_note(
            pressure->context->account, target,
            "Pressure is unknown. It takes a kernel with CONFIG_PSI, and on some psi=1 "
            "on its command line.");
}

const struct source source_pressure = {
    .name = "pressure",
    .description = "How much of the time tasks waited for a CPU, for memory or for I/O",
    .files = files,
    .poll_ms = 250,
    .open = pressure_open,
    .take_file = take_file,
    .finish = finish,
};
