// The rows of a profile's table of metrics.
#pragma once

#include "host/finalize/tables/builder.h"

#define UNIT_TIME PB__METRIC__UNIT__NANOSECONDS
#define UNIT_BYTES PB__METRIC__UNIT__BYTES
#define UNIT_COUNT PB__METRIC__UNIT__COUNT

// See Metric in profile.proto. `leads` holds only in the source that the analysis is about.
struct metric_row {
    const char *name;
    Pb__Metric__Unit unit;
    bool leads, is_minor;
    uint32_t noise_percent;
};

// Returns the row of the first, which the others follow.
uint32_t metrics_add(struct builder *builder, const struct metric_row *rows, size_t count);

// The same, for what only the whole machine counts.
uint32_t metrics_add_of_machine(struct builder *builder, const struct metric_row *rows,
                                size_t count);

// Its row, or -1.
int metrics_find(const struct builder *builder, const char *name);

// `reason` is static.
void metrics_withdraw(struct builder *builder, uint32_t metric, const char *reason);
