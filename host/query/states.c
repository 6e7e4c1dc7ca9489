#include "host/query/states.h"

#define EACH_BLOCK(block, target, query)                                                           \
    for (const struct profile_target *(target) = profile_target((query)->profile, 0),              \
                                     *end_ = (target) + (query)->profile->targets->len;            \
         (target) != end_; (target)++)                                                             \
        for (const struct state_block *(block) = NULL;                                             \
             ((block) = next_block(query, target, block));)

// That touches the selected time.
static const struct state_block *next_block(const struct query *query,
                                            const struct profile_target *target,
                                            const struct state_block *last)
{
    if (!target->states)
        return NULL;
    const struct state_block *first = (void *)target->states->blocks->data;
    for (const struct state_block *block = last ? last + 1 : first;
         block < first + target->states->blocks->len; block++)
        if (block->end_ns >= query->begin_ns && block->begin_ns < (query->end_ns ?: INT64_MAX) &&
            (query->mask ? time_mask_touches(query->mask->any, block->begin_ns, block->end_ns)
                         : !block->is_of_bystanders))
            return block;
    return NULL;
}

bool states_can_export(const struct query *query)
{
    uint64_t count = 0;
    EACH_BLOCK (block, target, query)
        count += block->count;
    return count <= STATES_MAX_EXPORTED;
}

static bool is_uncut(const struct query *query, const struct state_block *block)
{
    return !query->mask && block->begin_ns >= query->begin_ns &&
           block->end_ns < (query->end_ns ?: INT64_MAX) &&
           (!query->bin_ns || (block->begin_ns - query->begin_ns) / query->bin_ns ==
                                  (block->end_ns - query->begin_ns) / query->bin_ns);
}

static void visit_rows(const struct query *query, const struct states *states, const GArray *rows,
                       void (*visit)(void *context, const struct profile_sample *sample),
                       void *context)
{
    for (size_t i = 0; i < rows->len; i++) {
        const struct state_row *row = &g_array_index(rows, struct state_row, i);
        for (enum wait_metric metric = 0; metric < WAIT_METRICS; metric++) {
            struct profile_sample sample = {
                .time_ns = row->end_ns,
                .span_ns = metric == WAIT_METRIC_COUNT ? 0 : row->end_ns - row->begin_ns,
                .weight = state_row_weight(row, metric),
                .thread = row->thread,
                .stack = row->stack,
                .tags = row->tags,
                .metric = states->metrics[metric],
            };
            if (sample.weight && query->mask)
                time_mask_cut(query->mask, &sample, visit, context);
            else if (sample.weight)
                visit(context, &sample);
        }
    }
}

void states_each_wait(const struct query *query, enum wait_detail detail,
                      void (*visit)(void *context, const struct profile_sample *sample),
                      void *context)
{
    bool needs_all = detail == WAITS_TO_EXPORT && states_can_export(query);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct state_row));
    EACH_BLOCK (block, target, query) {
        bool is_fine = !query->mask && detail == WAITS_TO_DRAW &&
                       block->end_ns - block->begin_ns <= query->bin_ns;
        if (needs_all || !(is_fine || is_uncut(query, block))) {
            states_read_block(query->profile, target, block, rows);
            visit_rows(query, target->states, rows, visit, context);
            continue;
        }
        for (size_t i = block->first_sum; i < block->first_sum + block->sum_count; i++)
            visit(context, &g_array_index(target->states->sums, struct profile_sample, i));
    }
}

static int compare_rows(const void *a, const void *b)
{
    const struct state_row *first = a, *second = b;
    if (first->thread != second->thread)
        return first->thread < second->thread ? -1 : 1;
    return first->begin_ns != second->begin_ns
               ? (first->begin_ns > second->begin_ns) - (first->begin_ns < second->begin_ns)
               : (first->end_ns > second->end_ns) - (first->end_ns < second->end_ns);
}

static void append_cut(GArray *rows, struct state_row row, int64_t begin_ns, int64_t end_ns)
{
    row.waker = row.end_ns < end_ns ? row.waker : 0;
    row.begin_ns = MAX(row.begin_ns, begin_ns);
    row.end_ns = MIN(row.end_ns, end_ns);
    if (row.begin_ns <= row.end_ns)
        g_array_append_val(rows, row);
}

GArray *states_select(const struct query *query)
{
    GArray *selected = g_array_new(false, false, sizeof(struct state_row));
    if (!states_can_export(query))
        return selected;
    g_autoptr(GArray) rows = g_array_copy(selected);
    g_autofree bool *is_chosen = g_new(bool, query->profile->threads->len + 1);
    for (uint32_t i = 0; i < query->profile->threads->len; i++)
        is_chosen[i] = query_admits(query, &(struct point){.thread = i}, POINT_THREAD);
    int64_t end_ns = query->end_ns ?: INT64_MAX;
    EACH_BLOCK (block, target, query) {
        states_read_block(query->profile, target, block, rows);
        for (size_t i = 0; i < rows->len; i++) {
            struct state_row row = g_array_index(rows, struct state_row, i);
            if (!is_chosen[row.thread] || row.end_ns < query->begin_ns || row.begin_ns >= end_ns)
                continue;
            const GArray *spans = query->mask ? query->mask->by_thread->pdata[row.thread] : NULL;
            if (!spans)
                append_cut(selected, row, query->begin_ns, end_ns);
            for (size_t j = spans ? spans_find(spans, row.begin_ns) : 0; spans && j < spans->len;
                 j++) {
                const struct span *span = &g_array_index(spans, struct span, j);
                if (span->begin_ns >= row.end_ns)
                    break;
                append_cut(selected, row, MAX(span->begin_ns, query->begin_ns),
                           MIN(span->end_ns, end_ns));
            }
        }
    }
    g_array_sort(selected, compare_rows);
    return selected;
}
