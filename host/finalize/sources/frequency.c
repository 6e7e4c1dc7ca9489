// The CPUs' frequency and the machine's temperature.
#include <math.h>

#include "host/finalize/sources/source.h"

#define POLICY "/sys/devices/system/cpu/cpufreq/policy%u/"

// Numbered as in TRACE_GAUGE.
enum reading {
    KHZ,
    ALLOWED_KHZ,
    HIGHEST_KHZ,
    MILLIDEGREES,
    READING_COUNT,
};

enum {
    OF_A_KIND = 32
};

static const char *const files[READING_COUNT + 1] = {
    [KHZ] = POLICY "scaling_cur_freq",
    [ALLOWED_KHZ] = POLICY "scaling_max_freq",
    [HIGHEST_KHZ] = POLICY "cpuinfo_max_freq",
    [MILLIDEGREES] = "/sys/class/thermal/thermal_zone%u/temp",
};

struct frequency {
    struct builder *builder;
    uint64_t time_ns; // of the round
    int64_t readings[READING_COUNT][OF_A_KIND];
};

static void *frequency_open(const struct finalize_context *context)
{
    return g_memdup2(&(struct frequency){.builder = context->builder}, sizeof(struct frequency));
}

static void add(const struct frequency *frequency, Pb__Journal__Kind kind, double value)
{
    if (value > 0 && value < UINT32_MAX)
        builder_add_entry(frequency->builder, kind, frequency->time_ns, 0, 0, llround(value));
}

static void end_round(const struct frequency *frequency)
{
    const int64_t(*readings)[OF_A_KIND] = frequency->readings;
    double khz = 0, millidegrees = 0, allowed = INFINITY;
    for (size_t i = 0; i < OF_A_KIND; i++) {
        khz = MAX(khz, readings[KHZ][i]);
        millidegrees = MAX(millidegrees, readings[MILLIDEGREES][i]);
        if (readings[ALLOWED_KHZ][i] && readings[HIGHEST_KHZ][i])
            allowed = MIN(allowed, 100.0 * readings[ALLOWED_KHZ][i] / readings[HIGHEST_KHZ][i]);
    }
    add(frequency, PB__JOURNAL__KIND__MEGAHERTZ, khz / 1000);
    add(frequency, PB__JOURNAL__KIND__CELSIUS, millidegrees / 1000);
    add(frequency, PB__JOURNAL__KIND__ALLOWED_PERCENT, allowed);
}

static void take(struct frequency *frequency, uint64_t time_ns, uint64_t kind, uint64_t which,
                 int64_t value)
{
    if (kind >= READING_COUNT || which >= OF_A_KIND)
        return;
    if (time_ns != frequency->time_ns)
        end_round(frequency);
    frequency->time_ns = time_ns;
    frequency->readings[kind][which] = value;
}

static void take_file(void *self, const struct source_file *file)
{
    for (enum reading kind = 0; kind < READING_COUNT && file->lines[0]; kind++) {
        size_t before = strcspn(files[kind], "%");
        char *rest = NULL;
        uint64_t which = strncmp(file->path, files[kind], before) == 0
                             ? g_ascii_strtoull(file->path + before, &rest, 10)
                             : 0;
        if (rest && g_str_equal(rest, files[kind] + before + strlen("%u")))
            take(self, file->time_ns, kind, which, g_ascii_strtoll(file->lines[0], NULL, 10));
    }
}

// In format 1 the agent made numbers of the files.
static void take_record(void *self, const struct source_record *seen)
{
    const struct trace_record *record = seen->record;
    if (record->kind == TRACE_GAUGE)
        take(self, record->time_ns, record->values[0], record->values[1], record->values[2]);
}

static void finish(void *self, Pb__Target *target)
{
    (void)target;
    end_round(self);
}

const struct source source_frequency = {
    .name = "frequency",
    .description = "The CPUs' frequency, its limit, and the temperature",
    .is_always_open = true,
    .files = files,
    .poll_ms = 250,
    .open = frequency_open,
    .take_record = take_record,
    .take_file = take_file,
    .finish = finish,
};
