#include "host/report/columns.h"

#include "host/query/unsized.h"

// A metric may bear the name of a detail or a ratio, without being it.
static int find_own(const struct table *table, const char *title)
{
    for (size_t i = 0; i < table->columns->len; i++)
        if (!table_column(table, i)->is_metric &&
            g_ascii_strcasecmp(table_column(table, i)->title, title) == 0)
            return i;
    return -1;
}

void columns_add_details(struct table *table, const struct dimension *dimension)
{
    for (const struct attribute *at = dimension->attributes + 1; at->title; at++)
        if (find_own(table, at->title) < 0)
            table_add_column(table, at->title,
                             at == dimension->attributes + 1 ? COLUMN_MAIN : COLUMN_DETAIL);
}

void columns_fill(const struct table *table, struct row *row, const struct profile *profile,
                  const struct dimension *dimension, const struct point *point)
{
    for (const struct attribute *at = dimension->attributes; at->title; at++) {
        int column = find_own(table, at->title);
        if (column >= 0 && !row->values[column].text)
            row->values[column] = value_text(at->text(profile, point));
    }
}

void columns_fill_frame(struct table *table, struct row *row, size_t label_column,
                        const struct profile *profile, const struct dimension *of_frames,
                        uint32_t frame)
{
    struct row *model = table_model(table, frame);
    if (!model->values[label_column].text) {
        struct point point = {.frame = frame};
        model->values[label_column] = value_text(of_frames->attributes[0].text(profile, &point));
        columns_fill(table, model, profile, of_frames, &point);
    }
    for (size_t i = 0; i < row->count; i++)
        if (model->values[i].text && !row->values[i].text)
            row->values[i] = value_borrow(model->values[i].text);
}

void columns_add_metric(struct table *table, const struct query *query, uint32_t metric,
                        const char *suffix)
{
    const struct metric *own = profile_metric(query->profile, metric);
    g_autofree char *title = g_strconcat(own->name, suffix, NULL);
    bool is_minor = own->is_minor || own->unavailable;
    table_add_column(table, title,
                     is_minor && metric != query_lead(query) ? COLUMN_DETAIL : COLUMN_MAIN);
    table_column(table, table->columns->len - 1)->is_metric = true;
    table_column(table, table->columns->len - 1)->adds_up = true;
}

void columns_add_metrics(struct table *table, const struct query *query, const char *suffix)
{
    for (uint32_t i = 0; i < query->profile->metrics->len; i++)
        columns_add_metric(table, query, i, suffix);
}

struct value columns_metric_value(const struct profile *profile, const uint64_t *weights,
                                  size_t index)
{
    const struct metric *metric = profile_metric(profile, index);
    if (weights && unsized_spoils(profile, weights, index))
        return value_of_metric(metric, VALUE_UNKNOWN);
    return value_of_metric(metric, weights ? weights[index] : 0);
}

struct value *columns_fill_metrics(struct value *values, const struct profile *profile,
                                   const uint64_t *weights)
{
    for (size_t i = 0; i < profile->metrics->len; i++)
        *values++ = columns_metric_value(profile, weights, i);
    return values;
}

int columns_add_guessed(struct table *table, const struct profile *profile)
{
    for (size_t i = 0; i < profile->targets->len; i++)
        if (profile_target(profile, i)->facts->guessed_stacks) {
            table_add_column(table, "Guessed", COLUMN_MAIN);
            return table->columns->len - 1;
        }
    return -1;
}

struct value columns_level_value(const struct profile *profile, const struct journal_level *level,
                                 double number)
{
    double scale = journal_scale(profile, level->label);
    return value_number(level->is_size ? VALUE_BYTES
                        : scale < 1    ? VALUE_RATIO
                                       : VALUE_COUNT,
                        number * scale);
}

static const char *const longest[][2] = {
    {METRIC_IO_TIME, "Worst Latency"},
    {METRIC_INTERRUPT_TIME, "Longest Interrupt"},
    {METRIC_RUN_DELAY, "Longest Delay"},
    {METRIC_UNINTERRUPTIBLE_TIME, "Longest Uninterruptible Wait"},
};

// A disk's own counts say nothing of single requests.
void columns_add_longest(struct table *table, const struct profile *profile, const char *only)
{
    for (size_t i = 0; i < G_N_ELEMENTS(longest); i++) {
        int metric = profile_find_metric(profile, longest[i][0]);
        if (metric >= 0 && (i || !profile_metric(profile, metric)->is_of_machine) &&
            (!only || g_str_equal(only, longest[i][0])))
            table_add_column(table, longest[i][1], i && !only ? COLUMN_DETAIL : COLUMN_MAIN);
    }
}

void columns_fill_longest(const struct table *table, struct row *row, const struct profile *profile,
                          const struct group *group)
{
    for (size_t i = 0; i < G_N_ELEMENTS(longest) && profile->metrics->len > 1; i++) {
        int column = find_own(table, longest[i][1]);
        int metric = column < 0 ? -1 : profile_find_metric(profile, longest[i][0]);
        if (metric < 0)
            continue;
        bool is_known = !profile_metric(profile, metric)->unavailable &&
                        (!group || group->longest_ns[metric] || !group->weights[metric]);
        row->values[column] = value_of_ns(!is_known ? VALUE_UNKNOWN
                                          : group   ? group->longest_ns[metric]
                                                    : 0);
    }
}

void columns_add_ratios(struct table *table, const struct profile *profile)
{
    for (enum ratio_id id = 0, count = 0; id < RATIO_COUNT; id++)
        if (ratio_is_known(profile, id, true))
            table_add_column(table, ratios[id].title, count++ ? COLUMN_DETAIL : COLUMN_MAIN);
}

struct value columns_ratio_value(enum ratio_id id, double number)
{
    return value_number(ratios[id].is_percent ? VALUE_PERCENT : VALUE_RATIO, number);
}

void columns_fill_ratios(const struct table *table, const struct profile *profile,
                         const struct group *group)
{
    for (enum ratio_id id = 0; id < RATIO_COUNT && profile->metrics->len > 1; id++) {
        int column = find_own(table, ratios[id].title);
        if (column >= 0)
            table_row(table, table->rows->len - 1)->values[column] = columns_ratio_value(
                id, group ? ratio_of(profile, id, group->weights, group->counts) : VALUE_UNKNOWN);
    }
}

struct table *columns_new_table(const struct dimension *const *by, size_t count)
{
    struct table *table = table_new();
    for (size_t i = 0; i < count; i++)
        table_add_column(table, by[i]->attributes[0].title, COLUMN_KEY);
    return table;
}

struct value *columns_add_row(struct table *table, const struct profile *profile,
                              const struct dimension *const *by, size_t count,
                              const struct point *point)
{
    struct row *row = table_add_row(table, 0);
    for (size_t i = 0; i < count; i++)
        row->values[i] = value_text(by[i]->attributes[0].text(profile, point));
    for (size_t i = 0; i < count; i++)
        columns_fill(table, row, profile, by[i], point);
    return row->values + count;
}

double columns_lead_total(const struct query *query, const GPtrArray *groups)
{
    uint64_t total = 0;
    for (size_t i = 0; i < groups->len; i++) {
        const uint64_t *weights = ((struct group *)groups->pdata[i])->weights;
        if (unsized_spoils(query->profile, weights, query_lead(query)))
            return VALUE_UNKNOWN;
        total += weights[query_lead(query)];
    }
    return total;
}
