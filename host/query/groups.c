// The query engine's second half: sums cells into groups.
#include "host/base/pair_map.h"
#include "host/query/paths.h"
#include "host/query/query.h"

struct grouping {
    const struct profile *profile;
    struct pair_map prefixes; // each key in turn extends a numbered prefix of keys
    GPtrArray *by_prefix;     // the group of a whole key
    struct path_store *paths;
    uint32_t *frame_keys; // by frame: a number for its key, or 0 until that is needed
};

struct group *query_group_new(const struct profile *profile, const struct point *point,
                              uint32_t stack)
{
    struct group *group = g_malloc0(sizeof *group + 3 * profile->metrics->len * sizeof(uint64_t));
    *group = (struct group){*point, stack, NULL, group->weights + profile->metrics->len,
                            group->weights + 2 * profile->metrics->len};
    return group;
}

static void group_free(void *data)
{
    struct group *group = data;
    g_clear_pointer(&group->parts, g_ptr_array_unref);
    g_free(group);
}

int query_compare_weights(const struct query *query, const uint64_t *a, const uint64_t *b)
{
    uint32_t lead = query_lead(query);
    if (a[lead] != b[lead])
        return a[lead] < b[lead] ? 1 : -1;
    for (size_t i = 0; i < query->profile->metrics->len; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? 1 : -1;
    return 0;
}

static int compare_groups(const void *a, const void *b, void *query)
{
    return query_compare_weights(query, (*(struct group *const *)a)->weights,
                                 (*(struct group *const *)b)->weights);
}

static uint32_t extend_by_key(struct grouping *grouping, uint64_t prefix, uint64_t key)
{
    bool added;
    uint32_t *next = pair_map_slot(&grouping->prefixes, prefix, key, &added);
    return *next = added ? grouping->prefixes.count : *next;
}

static uint32_t extend(struct grouping *grouping, uint32_t prefix,
                       const struct dimension *dimension, const struct point *point)
{
    return extend_by_key(grouping, prefix, dimension->key(grouping->profile, point));
}

// Overwrites `frames`.
static uint32_t extend_by_path(struct grouping *grouping, uint32_t prefix,
                               const struct dimension *of_frames, GArray *frames)
{
    for (size_t i = 0; i < frames->len; i++) {
        uint32_t *frame = &g_array_index(frames, uint32_t, i), *key = &grouping->frame_keys[*frame];
        *key = *key ?: extend(grouping, UINT32_MAX, of_frames, &(struct point){.frame = *frame});
        *frame = *key;
    }
    return extend_by_key(grouping, prefix,
                         (uintptr_t)path_store_add_reversed(grouping->paths, frames).blocks);
}

static struct group *add_cell(struct grouping *grouping, uint32_t prefix, GPtrArray *groups,
                              const struct cell *cell)
{
    g_ptr_array_set_size(grouping->by_prefix, grouping->prefixes.count + 1);
    struct group *group = grouping->by_prefix->pdata[prefix];
    if (!group) {
        group = query_group_new(grouping->profile, &cell->point, cell->stack);
        g_ptr_array_add(groups, grouping->by_prefix->pdata[prefix] = group);
    }
    group->weights[cell->metric] += cell->weight;
    group->counts[cell->metric] += cell->count;
    group->longest_ns[cell->metric] = MAX(group->longest_ns[cell->metric], cell->longest_ns);
    return group;
}

static GPtrArray *make_groups(const struct query *query, const struct dimension *const *by,
                              size_t count, const struct dimension *further, bool by_path)
{
    enum point_part parts =
        (further ? further->part : 0) | (by_path ? query_path_part(further) : 0);
    for (size_t i = 0; i < count; i++)
        parts |= by[i]->part | (by_path && by[i]->part == POINT_FRAME ? query_path_part(by[i]) : 0);
    g_autoptr(GArray) cells = query_cells(query, parts),
                      frames = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GPtrArray) by_prefix = g_ptr_array_new();
    owned(path_store) paths = by_path ? path_store_new() : NULL;
    g_autofree uint32_t *frame_keys = g_new0(uint32_t, by_path ? query->profile->frames->len : 0);
    struct grouping grouping = {query->profile, {0}, by_prefix, paths, frame_keys};
    GPtrArray *groups = g_ptr_array_new_with_free_func(group_free);
    for (size_t i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        uint32_t prefix = 0;
        for (size_t j = 0; j < count; j++)
            prefix = extend(&grouping, prefix, by[j], &cell->point);
        struct group *group = add_cell(&grouping, prefix, groups, cell);
        if (!further)
            continue;
        if (by_path)
            query_path(query, cell->stack, further, frames);
        prefix = by_path ? extend_by_path(&grouping, prefix, further, frames)
                         : extend(&grouping, prefix, further, &cell->point);
        group->parts = group->parts ?: g_ptr_array_new_with_free_func(group_free);
        add_cell(&grouping, prefix, group->parts, cell);
    }
    pair_map_release(&grouping.prefixes);
    g_ptr_array_sort_with_data(groups, compare_groups, (void *)query);
    for (size_t i = 0; further && i < groups->len; i++)
        g_ptr_array_sort_with_data(((struct group *)groups->pdata[i])->parts, compare_groups,
                                   (void *)query);
    return groups;
}

GPtrArray *query_groups(const struct query *query, const struct dimension *const *by, size_t count)
{
    return make_groups(query, by, count, NULL, false);
}

GPtrArray *query_groups_split(const struct query *query, const struct dimension *const *by,
                              size_t count, const struct dimension *further)
{
    return make_groups(query, by, count, further, false);
}

GPtrArray *query_groups_by_path(const struct query *query, const struct dimension *const *by,
                                size_t count, const struct dimension *of_frames)
{
    return make_groups(query, by, count, of_frames, true);
}

uint64_t query_total(const struct query *query, int metric)
{
    g_autoptr(GPtrArray) groups = query_groups(query, NULL, 0);
    return metric >= 0 && groups->len ? ((struct group *)groups->pdata[0])->weights[metric] : 0;
}

uint64_t query_named_total(const struct query *query, const char *metric)
{
    return query_total(query, profile_find_metric(query->profile, metric));
}
