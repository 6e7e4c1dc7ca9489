#include "host/finalize/sources/metrics.h"

uint32_t metrics_add(struct builder *builder, const struct metric_row *rows, size_t count)
{
    uint32_t first = builder_count(builder, TABLE_METRICS);
    for (size_t i = 0; i < count; i++) {
        Pb__Metric metric = PB__METRIC__INIT;
        metric.name = builder_text(builder, rows[i].name);
        metric.unit = rows[i].unit;
        metric.leads = rows[i].leads;
        metric.is_minor = rows[i].is_minor;
        metric.noise_percent = rows[i].noise_percent;
        builder_add(builder, TABLE_METRICS, &metric.base);
    }
    return first;
}

uint32_t metrics_add_of_machine(struct builder *builder, const struct metric_row *rows,
                                size_t count)
{
    uint32_t first = metrics_add(builder, rows, count);
    for (size_t i = 0; i < count; i++)
        ((Pb__Metric *)builder_row(builder, TABLE_METRICS, first + i))->is_of_machine = true;
    return first;
}

int metrics_find(const struct builder *builder, const char *name)
{
    for (uint32_t i = 0; i < builder_count(builder, TABLE_METRICS); i++)
        if (g_str_equal(((Pb__Metric *)builder_row(builder, TABLE_METRICS, i))->name, name))
            return i;
    return -1;
}

void metrics_withdraw(struct builder *builder, uint32_t metric, const char *reason)
{
    ((Pb__Metric *)builder_row(builder, TABLE_METRICS, metric))->unavailable = (char *)reason;
}
