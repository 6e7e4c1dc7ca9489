// The summary of an OpenCL device's work.
#include "host/query/activity.h"
#include "host/report/hotspots.h"
#include "host/report/summary/sections.h"
#include "proto/format.h"

static double weight_of(const struct profile *profile, const struct group *group,
                        const char *metric)
{
    int index = profile_find_metric(profile, metric);
    return index < 0 ? 0 : (double)group->weights[index];
}

static void add_totals(struct outline *outline, const struct query *query)
{
    bool is_known = query_is_measured(query->profile, METRIC_GPU_TIME);
    section_add_total(outline, query, METRIC_GPU_TIME, "gpu_s");
    outline_fact(outline, 1, "GPU Time, Share of Elapsed", "gpu_busy_percent",
                 value_percent(activity_covered_ns(query, METRIC_GPU_TIME),
                               is_known ? activity_unpaused_ns(query) : VALUE_UNKNOWN));
    section_add_total(outline, query, METRIC_TRANSFER_TIME, "transfer_s");
    section_add_total(outline, query, METRIC_TRANSFER_SIZE, "transfer_bytes");
    section_add_total(outline, query, METRIC_GPU_WAIT_TIME, "gpu_wait_s");
}

static void add_commands(struct outline *outline, const struct query *query, size_t limit)
{
    const struct profile *profile = query->profile;
    struct table *kernels = table_of_titles((const char *[]){
        "Computing Task", METRIC_GPU_TIME, METRIC_INSTANCES, "Average Time", "Work Size", NULL});
    struct table *transfers =
        table_of_titles((const char *[]){"Transfer", METRIC_TRANSFER_TIME, METRIC_INSTANCES,
                                         METRIC_TRANSFER_SIZE, "Bytes per Second", NULL});
    const struct dimension *by = dimension_find("computing-task", NULL);
    struct query ranked = *query;
    ranked.metric = profile_find_metric(profile, METRIC_GPU_TIME) + 1;
    g_autoptr(GPtrArray) groups = query_groups(&ranked, &by, 1);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        const struct profile_label *label = profile_label(profile, by->key(profile, &group->point));
        if (!*label->name)
            continue;
        bool is_kernel = *label->detail;
        double time_ns =
            weight_of(profile, group, is_kernel ? METRIC_GPU_TIME : METRIC_TRANSFER_TIME);
        double count = weight_of(profile, group, METRIC_INSTANCES),
               bytes = weight_of(profile, group, METRIC_TRANSFER_SIZE);
        struct value *values = table_add_row(is_kernel ? kernels : transfers, 0)->values;
        values[0] = value_text(g_strdup(label->name));
        values[1] = value_of_ns(time_ns);
        values[2] = value_number(VALUE_COUNT, count);
        values[3] = is_kernel ? value_of_ns(count ? time_ns / count : VALUE_UNKNOWN)
                              : value_number(VALUE_BYTES, bytes);
        values[4] = is_kernel ? value_text(g_strdup(label->detail))
                              : value_number(VALUE_BYTES, bytes && time_ns ? 1e9 * bytes / time_ns
                                                                           : VALUE_UNKNOWN);
    }
    table_limit(kernels, limit);
    outline_table(outline, kernels->rows->len ? "Hottest Computing Tasks" : NULL, "computing_tasks",
                  kernels);
    outline_table(outline, transfers->rows->len ? "Transfers" : NULL, "transfers", transfers);
}

static void add_devices(struct outline *outline, const struct query *query)
{
    struct table *devices = table_of_titles((const char *[]){
        "Device", "Compute Units", "Clock (MHz)", "Memory", "Largest Work-Group", NULL});
    struct table *engines =
        table_of_titles((const char *[]){"Engine", "Busy Time", "Utilization", NULL});
    for (size_t i = 0; i < query->profile->targets->len; i++) {
        const struct profile_target *target = profile_target(query->profile, i);
        const Pb__Gpu *facts = target->facts->gpu;
        for (size_t j = 0; facts && j < facts->n_devices; j++) {
            struct value *values = table_add_row(devices, 0)->values;
            values[0] = value_text(g_strdup(facts->devices[j]->name));
            values[1] = value_number(VALUE_COUNT, facts->devices[j]->compute_units);
            values[2] = value_number(VALUE_COUNT, facts->devices[j]->megahertz);
            values[3] = value_number(VALUE_BYTES, facts->devices[j]->memory_bytes);
            values[4] = value_number(VALUE_COUNT, facts->devices[j]->largest_group);
        }
        for (size_t j = 0; facts && j < facts->n_engines && !query_is_partial(query); j++) {
            struct value *values = table_add_row(engines, 0)->values;
            values[0] = value_text(g_strdup(facts->engines[j]->name));
            values[1] = value_of_ns(facts->engines[j]->busy_ns);
            values[2] =
                value_percent(facts->engines[j]->busy_ns, target->end_ns - target->start_ns);
        }
    }
    outline_table(outline, devices->rows->len ? "Devices" : NULL, "devices", devices);
    outline_table(outline, engines->rows->len ? "Engines" : NULL, "engines", engines);
}

static void add_tables(struct outline *outline, const struct query *query, size_t limit)
{
    add_commands(outline, query, limit);
    add_devices(outline, query);
}

const struct section section_gpu = {add_totals, add_tables, .metric = METRIC_GPU_TIME};
