#include "host/query/latency/delays.h"

#include "host/profile/states.h"

static int64_t length_at(const GArray *delays, size_t index)
{
    const struct delay *delay = &g_array_index(delays, struct delay, index);
    return delay->end_ns - delay->begin_ns;
}

static void take_row(const struct query *query, const struct state_row *row, GArray *delays,
                     size_t count)
{
    struct delay delay = {MAX(row->begin_ns, query->begin_ns),
                          MIN(row->end_ns, query->end_ns ?: INT64_MAX), .thread = row->thread};
    size_t place = delays->len;
    while (place && length_at(delays, place - 1) < delay.end_ns - delay.begin_ns)
        place--;
    if (place < count && delay.end_ns > delay.begin_ns && latency_admits_thread(query, row->thread))
        g_array_insert_val(delays, place, delay);
    g_array_set_size(delays, MIN(delays->len, count));
}

GArray *delays_longest(const struct query *query, size_t count)
{
    const struct profile *profile = query->profile;
    GArray *delays = g_array_new(false, false, sizeof(struct delay));
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct state_row));
    for (size_t i = 0; i < profile->targets->len; i++) {
        const struct profile_target *target = profile_target(profile, i);
        for (size_t j = 0; target->states && j < target->states->blocks->len; j++) {
            const struct state_block *block =
                &g_array_index(target->states->blocks, struct state_block, j);
            if (block->is_of_bystanders)
                continue;
            states_read_block(profile, target, block, rows);
            for (size_t k = 0; k < rows->len; k++)
                if (g_array_index(rows, struct state_row, k).state == STATE_READY)
                    take_row(query, &g_array_index(rows, struct state_row, k), delays, count);
        }
    }
    for (size_t i = 0; i < delays->len; i++) {
        struct delay *delay = &g_array_index(delays, struct delay, i);
        g_autoptr(GArray) steps = paths_trace(latency_of(query)->paths, delay->thread,
                                              delay->begin_ns, delay->end_ns, false);
        delay->why = causes_explain(profile, steps, NULL);
    }
    return delays;
}
