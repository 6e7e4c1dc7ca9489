#include "host/query/inclusive.h"

#include "host/base/pair_map.h"

struct summing {
    const struct query *query;
    const struct filter *object;
    const struct dimension *by;
    struct inclusive *inclusive;
    uint8_t *verdicts; // by frame, plus 1
    struct pair_map rows;
    GArray *last_cells; // by place: the one that counted last
};

static void clear_place(void *place)
{
    g_free(((struct place *)place)->group);
}

static uint32_t find_place(struct summing *summing, const struct point *point, uint32_t stack)
{
    const struct profile *profile = summing->query->profile;
    bool added;
    uint32_t *row = pair_map_slot(&summing->rows, summing->by->key(profile, point), 0, &added);
    if (!added)
        return *row;
    struct place place = {query_group_new(profile, point, stack), 0};
    g_array_set_size(summing->last_cells, summing->last_cells->len + 1);
    return *row = g_array_append_val(summing->inclusive->places, place)->len - 1;
}

static void add_cell(struct summing *summing, const struct cell *cell, const GArray *frames)
{
    uint64_t weight = cell->metric == query_lead(summing->query) ? cell->weight : 0;
    bool is_reached = false;
    for (size_t i = 0; i < frames->len && (weight || !i); i++) {
        struct point point = cell->point;
        uint8_t *verdict = &summing->verdicts[point.frame = g_array_index(frames, uint32_t, i)];
        *verdict = *verdict ?: 1 + filter_matches(summing->object, summing->query->profile, &point);
        if (*verdict != 2)
            continue;
        uint32_t row = find_place(summing, &point, cell->stack);
        struct place *place = &g_array_index(summing->inclusive->places, struct place, row);
        const struct cell **last = &g_array_index(summing->last_cells, const struct cell *, row);
        place->total += *last == cell ? 0 : weight;
        *last = cell;
        is_reached = true;
        if (i)
            continue;
        place->group->weights[cell->metric] += cell->weight;
        place->group->counts[cell->metric] += cell->count;
        summing->inclusive->self += weight;
    }
    summing->inclusive->total += is_reached ? weight : 0;
}

struct inclusive *inclusive_new(const struct query *query, const struct filter *object,
                                const struct dimension *by)
{
    struct inclusive *inclusive = g_new0(struct inclusive, 1);
    inclusive->places = g_array_new(false, false, sizeof(struct place));
    g_array_set_clear_func(inclusive->places, clear_place);
    g_autofree uint8_t *verdicts = g_malloc0(query->profile->frames->len);
    g_autoptr(GArray) cells =
                          query_cells(query, by->part == POINT_FRAME
                                                 ? POINT_STACK
                                                 : by->part | query_path_part(object->dimension)),
                      frames = g_array_new(false, false, sizeof(uint32_t)),
                      last_cells = g_array_new(false, true, sizeof(const struct cell *));
    struct summing summing = {query, object, by, inclusive, verdicts, {0}, last_cells};
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        query_frames(query, cell->stack, frames);
        add_cell(&summing, cell, frames);
    }
    pair_map_release(&summing.rows);
    return inclusive;
}

void inclusive_free(struct inclusive *inclusive)
{
    if (inclusive)
        g_array_unref(inclusive->places);
    g_free(inclusive);
}
