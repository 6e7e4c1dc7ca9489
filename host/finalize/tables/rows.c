#include "host/finalize/tables/rows.h"

enum {
    PART_ROWS = 16384
};

struct rows {
    void (*write)(void *context, const Pb__ProfilePart *part);
    void *context;
    size_t sample_count;
    struct sample_row samples[PART_ROWS];
    struct {
        size_t count;
        uint64_t last_ns;
        int64_t time_steps[PART_ROWS];
        uint64_t values[PART_ROWS];
        uint32_t kinds[PART_ROWS], threads[PART_ROWS], labels[PART_ROWS], cpus[PART_ROWS];
        bool has_cpus;
    } journal;
};

struct rows *rows_new(void (*write)(void *context, const Pb__ProfilePart *part), void *context)
{
    struct rows *rows = g_new0(struct rows, 1);
    rows->write = write;
    rows->context = context;
    return rows;
}

void *rows_to_columns(const struct sample_row *rows, size_t count, Pb__Samples *samples)
{
    pb__samples__init(samples);
    samples->n_time_step_ns = samples->n_thread = samples->n_stack = samples->n_cpu =
        samples->n_metric = samples->n_weight = count;
    samples->weight = g_malloc(count * (3 * sizeof(uint64_t) + 5 * sizeof(uint32_t)) + 1);
    samples->span_ns = samples->weight + count;
    samples->time_step_ns = (int64_t *)samples->span_ns + count;
    samples->thread = (uint32_t *)(samples->time_step_ns + count);
    samples->stack = samples->thread + count;
    samples->cpu = samples->stack + count;
    samples->metric = samples->cpu + count;
    samples->tags = samples->metric + count;
    for (size_t i = 0; i < count; i++) {
        samples->time_step_ns[i] = rows[i].time_ns - (i ? rows[i - 1].time_ns : 0);
        samples->thread[i] = rows[i].thread;
        samples->stack[i] = rows[i].stack;
        samples->cpu[i] = rows[i].cpu;
        samples->metric[i] = rows[i].metric;
        samples->weight[i] = rows[i].weight;
        samples->n_tags = (samples->tags[i] = rows[i].tags) ? count : samples->n_tags;
        samples->n_span_ns = (samples->span_ns[i] = rows[i].span_ns) ? count : samples->n_span_ns;
    }
    return samples->weight;
}

void rows_flush(struct rows *rows)
{
    Pb__Samples samples;
    g_autofree void *columns = rows_to_columns(rows->samples, rows->sample_count, &samples);
    Pb__Journal journal = PB__JOURNAL__INIT;
    journal.n_time_step_ns = journal.n_kind = journal.n_thread = journal.n_label = journal.n_value =
        rows->journal.count;
    journal.time_step_ns = rows->journal.time_steps;
    journal.kind = rows->journal.kinds;
    journal.thread = rows->journal.threads;
    journal.label = rows->journal.labels;
    journal.value = rows->journal.values;
    journal.cpu = rows->journal.cpus;
    journal.n_cpu = rows->journal.has_cpus ? rows->journal.count : 0;
    Pb__ProfilePart part = PB__PROFILE_PART__INIT;
    part.samples = &samples;
    part.journal = journal.n_value ? &journal : NULL;
    rows->write(rows->context, &part);
    rows->sample_count = rows->journal.count = rows->journal.last_ns = rows->journal.has_cpus = 0;
}

void rows_add_sample(struct rows *rows, const struct sample_row *sample)
{
    rows->samples[rows->sample_count++] = *sample;
    if (rows->sample_count == PART_ROWS)
        rows_flush(rows);
}

void rows_add_entry(struct rows *rows, const struct entry_row *entry)
{
    size_t i = rows->journal.count++;
    rows->journal.time_steps[i] = entry->time_ns - rows->journal.last_ns;
    rows->journal.last_ns = entry->time_ns;
    rows->journal.kinds[i] = entry->kind;
    rows->journal.threads[i] = entry->thread;
    rows->journal.labels[i] = entry->label;
    rows->journal.values[i] = entry->value;
    rows->journal.has_cpus |= (rows->journal.cpus[i] = entry->cpu) != 0;
    if (rows->journal.count == PART_ROWS)
        rows_flush(rows);
}
